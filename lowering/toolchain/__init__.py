"""From the LLVM dialect to object code, with LLVM's tools and a linker."""
