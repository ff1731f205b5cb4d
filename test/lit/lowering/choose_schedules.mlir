// RUN: dlcomp-opt %s --convert-to-dltensor --fuse -o %t.mlir
// RUN: dlcomp-opt %t.mlir --from=dltensor --to=memref --target=x86-64-v3 | filecheck %s --check-prefixes=CHECK,AVX2
// RUN: dlcomp-opt %t.mlir --from=dltensor --to=memref --target=aarch64 | filecheck %s --check-prefixes=CHECK,NEON

// Each kernel stands before the function that calls it. No check depends on the size of a tile.

// CHECK-LABEL: func.func private @contract
// AVX2-SAME:   do = "tensorize", lanes = 8 : i64, rows = ["
// NEON-SAME:   do = "tensorize", lanes = 4 : i64, rows = ["
func.func @product_gets_a_register_tile(%x: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %0 = "dlgraph.contract"(%x, %x) {equation = "mk,kn->mn"} : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<256x256xf32>
  return %0 : tensor<256x256xf32>
}

// CHECK-LABEL: func.func private @exp
// CHECK-SAME:  do = "parallel"
func.func @much_work_is_shared_among_threads(%x: tensor<4000x1000xf32>) -> tensor<4000x1000xf32> {
  %0 = "dlgraph.exp"(%x) : (tensor<4000x1000xf32>) -> tensor<4000x1000xf32>
  return %0 : tensor<4000x1000xf32>
}

// CHECK-LABEL: func.func private @neg
// CHECK-NOT:   do = "parallel"
// CHECK:       return
func.func @little_work_is_not(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %0 = "dlgraph.neg"(%x) : (tensor<3x5xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// CHECK-LABEL: func.func private @abs
// CHECK-SAME:  {do = "fuse", inner = "i1", loop = "i0"}
func.func @adjacent_rows_are_one_loop(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %0 = "dlgraph.abs"(%x) : (tensor<?x3xf32>) -> tensor<?x3xf32>
  return %0 : tensor<?x3xf32>
}

// CHECK-LABEL: func.func private @sqrt
// AVX2-SAME:   lanes = 4 :
// NEON-SAME:   lanes = 2 :
func.func @wide_elements_get_fewer_lanes(%x: tensor<64xf64>) -> tensor<64xf64> {
  %0 = "dlgraph.sqrt"(%x) : (tensor<64xf64>) -> tensor<64xf64>
  return %0 : tensor<64xf64>
}

// CHECK-LABEL: func.func private @reduce
// CHECK-SAME:  do = "vectorize", lanes = {{[0-9]+}} : i64, loop = "r0
func.func @sum_of_long_rows_has_lanes_along_them(%x: tensor<3x4096xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.reduce"(%x) {axes = [1], kind = "sum"} : (tensor<3x4096xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: func.func private @cumulative
// CHECK-NOT:   dlcomp.schedule
// CHECK:       return
func.func @sequential_kernel_gets_none(%x: tensor<64xf32>) -> tensor<64xf32> {
  %0 = "dlgraph.cumulative"(%x) {axis = 0, kind = "sum"} : (tensor<64xf32>) -> tensor<64xf32>
  return %0 : tensor<64xf32>
}

// CHECK-LABEL: func.func private @given
// CHECK-SAME:  dlcomp.schedule = {{..}}{do = "unroll", loop = "i0"}]]
func.func private @given(%x: tensor<4xf32>, %out: tensor<4xf32>) -> tensor<4xf32> attributes {dlcomp.kernel, dlcomp.schedule = [[{do = "unroll", loop = "i0"}]]} {
  %0 = "dltensor.neg"(%x, %out) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
