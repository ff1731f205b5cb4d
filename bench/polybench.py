"""Six kernels in the style of PolyBench, each as a script and as the same loops in C."""

from dataclasses import dataclass

from dlcomp.dialects.core.dtypes import Array
from dlcomp.script import Script, allocate, script

ALPHA, BETA, STEPS = 1.5, 0.75, 40


@script
def gemm(c: Array, a: Array, b: Array) -> None:
    for i in range(len(c)):
        for j in range(c.shape[1]):
            c[i, j] *= BETA
        for k in range(len(b)):
            for j in range(c.shape[1]):
                c[i, j] += ALPHA * a[i, k] * b[k, j]


@script
def two_mm(d: Array, a: Array, b: Array, c: Array) -> None:
    t = allocate((len(a), len(c)), a.dtype)
    for i in range(len(a)):
        for j in range(len(c)):
            t[i, j] = 0
            for k in range(len(b)):
                t[i, j] += ALPHA * a[i, k] * b[k, j]
    for i in range(len(d)):
        for j in range(d.shape[1]):
            d[i, j] *= BETA
            for k in range(len(c)):
                d[i, j] += t[i, k] * c[k, j]


@script
def syrk(c: Array, a: Array) -> None:
    for i in range(len(c)):
        for j in range(i + 1):
            c[i, j] *= BETA
        for k in range(a.shape[1]):
            for j in range(i + 1):
                c[i, j] += ALPHA * a[i, k] * a[j, k]


@script
def atax(y: Array, a: Array, x: Array) -> None:
    t = allocate((len(a),), a.dtype)
    for j in range(len(y)):
        y[j] = 0
    for i in range(len(a)):
        t[i] = 0
        for j in range(len(y)):
            t[i] += a[i, j] * x[j]
        for j in range(len(y)):
            y[j] += a[i, j] * t[i]


@script
def jacobi_2d(a: Array, b: Array) -> None:
    for _ in range(STEPS):
        for i in range(1, len(a) - 1):
            for j in range(1, len(a) - 1):
                b[i, j] = 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i + 1, j] + a[i - 1, j])
        for i in range(1, len(a) - 1):
            for j in range(1, len(a) - 1):
                a[i, j] = 0.2 * (b[i, j] + b[i, j - 1] + b[i, j + 1] + b[i + 1, j] + b[i - 1, j])


@script
def seidel_2d(a: Array) -> None:
    for _ in range(STEPS):
        for i in range(1, len(a) - 1):
            for j in range(1, len(a) - 1):
                above = a[i - 1, j - 1] + a[i - 1, j] + a[i - 1, j + 1]
                here = above + a[i, j - 1] + a[i, j] + a[i, j + 1]
                a[i, j] = (here + a[i + 1, j - 1] + a[i + 1, j] + a[i + 1, j + 1]) / 9


@dataclass(frozen=True)
class Kernel:
    """It updates its first argument. All are float64."""

    script: Script
    shapes: dict[str, tuple[int, ...]]
    loops_in_c: str

    def in_c(self, name: str) -> str:
        """With `restrict` and constant sizes, so that the compiler knows all that ours does."""
        parameters = (
            f"double {x}[restrict {']['.join(map(str, y))}]" for x, y in self.shapes.items()
        )
        loops = f"#define FOR(i, low, high) for (int i = low; i < high; i++)\n{self.loops_in_c}"
        constants = f"const double ALPHA = {ALPHA}, BETA = {BETA}; const int STEPS = {STEPS};"
        return f"void {name}({', '.join(parameters)}) {{ {constants}\n{loops} }}\n"


KERNELS = {
    "gemm": Kernel(
        gemm,
        {"c": (1000, 1100), "a": (1000, 1200), "b": (1200, 1100)},
        """FOR(i, 0, 1000) {
          FOR(j, 0, 1100) c[i][j] *= BETA;
          FOR(k, 0, 1200) FOR(j, 0, 1100) c[i][j] += ALPHA * a[i][k] * b[k][j];
        }""",
    ),
    "2mm": Kernel(
        two_mm,
        {"d": (800, 1200), "a": (800, 1100), "b": (1100, 900), "c": (900, 1200)},
        """static double t[800][900];
        FOR(i, 0, 800) FOR(j, 0, 900) {
          t[i][j] = 0;
          FOR(k, 0, 1100) t[i][j] += ALPHA * a[i][k] * b[k][j];
        }
        FOR(i, 0, 800) FOR(j, 0, 1200) {
          d[i][j] *= BETA;
          FOR(k, 0, 900) d[i][j] += t[i][k] * c[k][j];
        }""",
    ),
    "syrk": Kernel(
        syrk,
        {"c": (1200, 1200), "a": (1200, 1000)},
        """FOR(i, 0, 1200) {
          FOR(j, 0, i + 1) c[i][j] *= BETA;
          FOR(k, 0, 1000) FOR(j, 0, i + 1) c[i][j] += ALPHA * a[i][k] * a[j][k];
        }""",
    ),
    "atax": Kernel(
        atax,
        {"y": (2100,), "a": (1900, 2100), "x": (2100,)},
        """static double t[1900];
        FOR(j, 0, 2100) y[j] = 0;
        FOR(i, 0, 1900) {
          t[i] = 0;
          FOR(j, 0, 2100) t[i] += a[i][j] * x[j];
          FOR(j, 0, 2100) y[j] += a[i][j] * t[i];
        }""",
    ),
    "jacobi-2d": Kernel(
        jacobi_2d,
        {"a": (1300, 1300), "b": (1300, 1300)},
        """FOR(t, 0, STEPS) {
          FOR(i, 1, 1299) FOR(j, 1, 1299)
            b[i][j] = 0.2 * (a[i][j] + a[i][j-1] + a[i][j+1] + a[i+1][j] + a[i-1][j]);
          FOR(i, 1, 1299) FOR(j, 1, 1299)
            a[i][j] = 0.2 * (b[i][j] + b[i][j-1] + b[i][j+1] + b[i+1][j] + b[i-1][j]);
        }""",
    ),
    "seidel-2d": Kernel(
        seidel_2d,
        {"a": (1000, 1000)},
        """FOR(t, 0, STEPS) FOR(i, 1, 999) FOR(j, 1, 999)
          a[i][j] = (a[i-1][j-1] + a[i-1][j] + a[i-1][j+1] + a[i][j-1] + a[i][j] + a[i][j+1]
                     + a[i+1][j-1] + a[i+1][j] + a[i+1][j+1]) / 9;""",
    ),
}
