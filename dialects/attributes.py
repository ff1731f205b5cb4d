"""Every `dlcomp.*` attribute of the IR: where it stands, who sets it and who reads it."""

# The interface of a model
NAME = "dlcomp.name"
"""On an argument or result: the name that callers know it by. In a script, also that of a buffer
or an intrinsic. Set by the front ends; read by the manifest, autodiff and scripts' schedules."""
AXES = "dlcomp.axes"
"""On an argument or result: a name for each axis, or "". Axes of one name have one size.
In a kernel, an axis named "2*n" is twice as long as one named "n".
Set by the front ends and `fuse`; read by shape analysis and the manifest."""
DEFAULT = "dlcomp.default"
"""On an argument of the entry: the key of the weight that stands in if it is left out.
Set by the ONNX front end; read by the manifest."""
DEFAULT_SHAPE = "dlcomp.default_shape"
"""Set and read with `DEFAULT`: that weight's shape, which the type may leave open."""
DONATED = "dlcomp.donated"
"""On an argument of the entry: the caller wants to hear when the run is done with it, to free it.
Set by the PyTorch front end; read by `convert-to-runtime`."""
STATE = "dlcomp.state"
"""On an argument of an entry: the number of the result that replaces it in the caller's buffer.
Set by the front ends. `write-back-state` drops the result, and leaves a mark for the manifest."""
DTYPE = "dlcomp.dtype"
"""On an argument or result of the entry, once its type says only how it is stored.
Set by `convert-to-linalg`; read by the manifest."""
MANIFEST = "dlcomp.manifest"
"""On a module: its interface, in JSON. Set by `convert-to-runtime`; read by code generation."""

# What a compile was asked for
NUMERICS = "dlcomp.numerics"
"""On a module whose policy is not the default: the names of the liberties that it allows.
Set by the pipeline; read by the pattern driver."""
TUNING = "dlcomp.tuning"
"""On a module, by key: `{"steps": ...}` for a kernel, and `{"choices": ...}` for an op.
Set by the pipeline, from a tuning log; read by the passes that choose layouts and schedules."""

# Kernels
KERNEL = "dlcomp.kernel"
"""On a function that writes its result into its last argument, and on calls of it.
Set by `fuse`, and for lowered scripts; read by all later passes."""
ROLE = "dlcomp.role"
"""On an argument of a kernel: its `Role`. Set by `convert-to-linalg`; read by bufferization."""
REARRANGES = "dlcomp.rearranges"
"""On a kernel that only moves elements. Set by `convert-to-linalg`; read by bufferization."""
TYPICAL = "dlcomp.typical"
"""On an argument of a kernel: for each axis, the size to plan for, or 0 if there is no guess.
Set by `fuse`; read by the heuristics."""
KEY_BOUND = "dlcomp.key_bound"
"""On arguments of an attention kernel: 0 on each query's first visible key, 1 on its last, and 2
on the end of its plain ones. Set by `convert-to-linalg`; read by scheduling."""
IN_PLACE = "dlcomp.in_place"
"""On an input of a kernel: some call passes the output here, and no step stores an element before
it has read that of the input. Set by bufferization, for those who read the IR."""
LOOPS = "dlcomp.loops"
"""On a generic: its loops' names. It promises that, in a kernel's generics, iterations of a loop
that is parallel in all of them exchange values only with the same iteration.
Set by `convert-to-linalg`; read by scheduling."""
AT_MOST_ZERO = "dlcomp.at_most_zero"
"""On a `math.exp`: its operand is never positive, and a result near the denormals may be 0.
Set by `convert-to-linalg`; read by the approximations of `math` ops."""
REDUCED = "dlcomp.reduced"
"""On the extension of an int8 that is between -64 and 64. Set by `convert-to-linalg`; read by
scheduling."""
FROM_BFLOAT16 = "dlcomp.from_bfloat16"
"""On a float32 that need not be rounded again to be stored as bfloat16.
Set by `convert-to-linalg`; read there, and to match a micro-kernel's operands."""
SCHEDULE = "dlcomp.schedule"
"""On a kernel or a script: its steps. Set by the heuristics, the tuner or the script's author;
read and removed by the passes that apply schedules."""

# Memory
WORKSPACE = "dlcomp.workspace"
"""On the allocation that the context keeps from run to run.
Set by `plan-memory`; read by `convert-to-runtime`."""
SCRATCH = "dlcomp.scratch"
"""On an allocation that the context serves. Inside an `scf.forall`, each thread has its own.
Set by the code generation of kernels and scripts; read where tasks and launches are made."""

# Scripts. The script front end sets these, unless another is named
SCRIPT = "dlcomp.script"
"""On a script, on the declaration through which it is called, and on those calls.
Read by every pass that tells scripts from graphs."""
WRITTEN = "dlcomp.written"
"""On a call: for each result, the number of its operand. Read where calls are lowered."""
CUSTOM_GRADIENT = "dlcomp.gradient"
"""On a call: the number of its VJP, among those of the context. Read and removed by autodiff."""
LOOP = "dlcomp.loop"
"""On an `scf.for`: the name that schedules know it by. Read by the polyhedral model."""
MODE = "dlcomp.mode"
"""On an `scf.for`: "unroll", "vectorize", "parallel", or the GPU axis that it is bound to.
Also set by schedules and for scans; read by the polyhedral model and the GPU's mapping."""
REVERSED = "dlcomp.reversed"
"""On an `scf.for` whose counter is minus the variable, since `scf` cannot count down.
Read by the polyhedral model."""
CLEARS = "dlcomp.clears"
"""On the outermost loop of a nest that does nothing but fill a whole buffer with zeros.
Read by the polyhedral model, and where scripts are expanded."""
SCOPE = "dlcomp.scope"
"""On an allocation: "global", "shared" or "local", for those who read the IR."""

# GPU
ONE_STEP = "dlcomp.one_step"
"""On a region that has no barrier within. Set by the GPU's kernels; read where barriers are put."""
DYNAMIC_SHARED = "dlcomp.dynamic_shared"
"""Beside `DEVICE_KERNELS`: the bytes of shared memory that each one's launches ask for."""
DEVICE_KERNELS = "dlcomp.kernels"
"""On the device's module: the names of its kernels, in the order of their numbers.
Set where they are outlined; read by code generation."""
