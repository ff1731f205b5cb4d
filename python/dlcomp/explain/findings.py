"""What is known of a model's compile and of its runs. Imports neither MLIR nor onnx."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Node(NamedTuple):
    """Of the model. For a `.mlir` file, the name is a place in it and the operator is empty."""

    name: str
    operator: str

    def __str__(self) -> str:
        return f"{self.name} ({self.operator})" if self.operator else self.name


@dataclass
class Vertex:
    """Of a graph, which is a list of these."""

    kind: str
    detail: str
    result: str
    """Its type."""
    sources: set[int] = field(default_factory=set)
    """The earlier vertices that it reads."""
    kernel: str | None = None


@dataclass(frozen=True)
class Call:
    kernel: str
    nodes: list[Node]


@dataclass(frozen=True)
class Lifetime:
    """Of a buffer in the workspace."""

    type: str
    first_call: int
    last_call: int


@dataclass
class CompileInfo:
    before: list[Vertex] = field(default_factory=list)
    after: list[Vertex] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    buffers: list[Lifetime] = field(default_factory=list)
    listings: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each kernel, its text by stage."""


@dataclass(frozen=True)
class Cost:
    """Of one place that calls a kernel, over one run."""

    call: Call
    count: int
    seconds: float
    operations: float
    bytes: float

    @property
    def gflops(self) -> float:
        return self.operations / self.seconds / 1e9 if self.seconds else 0


class Span(NamedTuple):
    """One call of a kernel, in seconds from the run's first."""

    call: int
    start: float
    seconds: float


class Place(NamedTuple):
    buffer: Lifetime
    offset: int
    bytes: int


@dataclass(frozen=True)
class Profile:
    seconds: float
    runs: int
    costs: list[Cost]
    timeline: list[Span]
    places: list[Place]
    is_complete: bool
    """False if a run made more calls than can be recorded."""

    @property
    def workspace(self) -> int:
        return max((place.offset + place.bytes for place in self.places), default=0)


@dataclass(frozen=True)
class Roofline:
    gflops: float
    gigabytes: dict[str, float]
    """Read in a second, by where they are."""


@dataclass(frozen=True)
class Explanation:
    title: str
    threads: int
    compiled: CompileInfo
    profile: Profile
    roofline: Roofline
