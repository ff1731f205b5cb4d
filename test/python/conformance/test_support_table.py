from node_cases import DISPUTED, PASSING, all_cases, listed
from support_table import PAGE, current_page


def test_the_page_is_current():
    assert PAGE.read_text() == current_page(), "run test/python/conformance/support_table.py"


def test_only_strings_images_and_classical_models_are_left_out():
    left_out = all_cases().keys() - {*listed(PASSING), *listed(DISPUTED)}
    kinds = ("string", "strnormalizer", "regex", "image_decoder", "ai_onnx_ml")
    assert [name for name in left_out if not any(kind in name for kind in kinds)] == []
