from dlcomp.extend import Tensor, importer
from dlcomp_softcap.ops import Softcap


@importer("Softcap", domain="com.example", since=1)
def softcap(x: Tensor, *, cap: float = 30.0) -> Tensor:
    return Softcap(x, cap).build()
