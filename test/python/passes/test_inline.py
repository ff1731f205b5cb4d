import numpy as np

import dlcomp

TEXT = """
func.func private @twice(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = "dlgraph.add"(%x, %x) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
func.func private @four_times(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = func.call @twice(%x) : (tensor<?xf32>) -> tensor<?xf32>
  %1 = func.call @twice(%0) : (tensor<?xf32>) -> tensor<?xf32>
  return %1 : tensor<?xf32>
}
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = func.call @four_times(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
"""


def test_helpers_that_call_helpers(tmp_path):
    (path := tmp_path / "model.mlir").write_text(TEXT)
    assert dlcomp.compile(path)(np.arange(3, dtype=np.float32)).tolist() == [0, 4, 8]
