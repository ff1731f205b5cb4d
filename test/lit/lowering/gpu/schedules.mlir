// RUN: dlcomp-opt %s --from=dlgraph --to=memref --target=cuda:sm_80 -o %t.mlir
// RUN: filecheck %s --input-file %t.mlir
// RUN: dlcomp-opt %s --from=dlgraph --to=memref --target=cuda:sm_90a | filecheck %s --check-prefix=HOPPER
// RUN: dlcomp-opt %s --from=dlgraph --to=memref --target=cuda:sm_75 | filecheck %s --check-prefix=TURING
// RUN: dlcomp-opt %t.mlir --choose-gpu-schedules --apply-gpu-schedules --map-to-grid --place-barriers --outline-launches | filecheck %s --check-prefix=GPU
// RUN: dlcomp-opt %t.mlir --from=memref --to=llvm --target=cuda:sm_80 | filecheck %s --check-prefix=NVVM
// RUN: dlcomp-opt %t.mlir --from=memref --to=llvm --target=gpu-emulator | filecheck %s --check-prefix=EMULATED

// CHECK:      func.func private @contract{{.*}}do = "multiply"
// CHECK:      func.func private @contract{{.*}}do = "mma"
// CHECK:      func.func private @softmax{{.*}}{do = "spread", lanes = 32 :
// CHECK:      func.func private @neg{{.*}}{do = "spread", lanes = 1 :

// HOPPER:     func.func private @contract{{.*}}do = "split_wgmma"
// HOPPER:     func.func private @contract{{.*}}do = "wgmma"
// TURING-NOT: mma

// With several buffers, a turn needs one barrier. Half floats are copied without registers.
// GPU:         gpu.launch_func @kernels::@contract
// GPU:         gpu.func @contract{{.*}} workgroup(
// GPU:         gpu.barrier
// GPU-NOT:     gpu.barrier
// GPU:         gpu.func @contract
// GPU:         nvgpu.device_async_copy
// GPU:         nvgpu.ldmatrix
// GPU:         nvgpu.mma.sync
// GPU:         gpu.func @softmax
// GPU:         gpu.shuffle xor
// GPU-NOT:     gpu.barrier

// The host has no load or store of a buffer left, and none of the CPU's memory.
// NVVM-NOT:    @dlcomp_rt_{{alloc|workspace|parallel}}
// NVVM:        llvm.call @dlcomp_gpu_launch
// NVVM:        module @kernels
// NVVM:        nvvm.barrier
// NVVM:        nvvm.mma.sync

// EMULATED:     module @kernels
// EMULATED-NOT: nvvm.
// EMULATED:     llvm.call @dlcomp_emulated_barrier
// EMULATED:     llvm.call @dlcomp_emulated_mma
func.func @main(%x: tensor<1024x1024xf32>, %h: tensor<1024x1024xf16>) -> (tensor<1024x1024xf32>, tensor<1024x1024xf16>, tensor<1024x1024xf32>, tensor<1024x1024xf32>) {
  %0 = "dlgraph.contract"(%x, %x) {equation = "mk,kn->mn"} : (tensor<1024x1024xf32>, tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
  %1 = "dlgraph.contract"(%h, %h) {equation = "mk,kn->mn"} : (tensor<1024x1024xf16>, tensor<1024x1024xf16>) -> tensor<1024x1024xf16>
  %2 = "dlgraph.softmax"(%x) {axis = 1} : (tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
  %3 = "dlgraph.neg"(%x) : (tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
  return %0, %1, %2, %3 : tensor<1024x1024xf32>, tensor<1024x1024xf16>, tensor<1024x1024xf32>, tensor<1024x1024xf32>
}
