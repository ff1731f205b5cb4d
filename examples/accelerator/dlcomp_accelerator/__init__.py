"""A back end for a simulated accelerator like TVM's VTA, under the target `accelerator-sim`.

Running a saved model imports `driver` alone, so this file loads the compiler only when asked.
"""

from typing import Any


def backend() -> Any:
    """dlcomp's compiler calls this, if a plugin has it."""
    from dlcomp.extend import Backend
    from dlcomp_accelerator import codegen, partition

    return Backend(
        targets=["accelerator-sim"],
        passes={
            "simplify-requantization": [partition.PASS, "simplify-requantization"],
            "merge-siblings": [codegen.PASS, "merge-siblings"],
        },
        loader="dlcomp_accelerator.driver:run",
    )
