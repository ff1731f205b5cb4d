// RUN: dlcomp-opt %s --convert-to-dltensor --fuse -o %t.mlir
// RUN: dlcomp-opt %t.mlir --from=dltensor --to=memref --target=x86-64-v3 | filecheck %s --check-prefixes=CHECK,AVX2
// RUN: dlcomp-opt %t.mlir --from=dltensor --to=memref --target=x86-64-v4 | filecheck %s --check-prefixes=CHECK,AVX512

// CHECK-LABEL: func.func private @contract
// AVX2-SAME:   {do = "split", factor = 256 : i64, inner = "r0_1", loop = "r0"}, {do = "reorder", loops = ["r0_1", "r0"]}, {do = "unroll", loop = "r0"}
// AVX512-SAME: do = "prefetch"
func.func @large_weights_are_read_in_streams(%x: tensor<1x1024xf32>, %w: tensor<1024x1024xf32>) -> tensor<1x1024xf32> {
  %0 = "dlgraph.contract"(%x, %w) {equation = "mk,kn->mn"} : (tensor<1x1024xf32>, tensor<1024x1024xf32>) -> tensor<1x1024xf32>
  return %0 : tensor<1x1024xf32>
}

// A dynamic count of rows is cut evenly, and one row alone has a schedule of its own.
// CHECK-LABEL: func.func private @contract
// CHECK-SAME:  do = "balance"
// CHECK-SAME:  [{do = "single", loops = ["i0"]}
// AVX2-SAME:   {do = "unroll", loop = "r0"}
func.func @dynamic_rows(%x: tensor<?x1024xf32>, %w: tensor<1024x1024xf32>) -> tensor<?x1024xf32> {
  %0 = "dlgraph.contract"(%x, %w) {equation = "mk,kn->mn"} : (tensor<?x1024xf32>, tensor<1024x1024xf32>) -> tensor<?x1024xf32>
  return %0 : tensor<?x1024xf32>
}

// The gradient of weights sums over any count of rows.
// CHECK-LABEL: func.func private @contract
// CHECK-SAME:  do = "spill_every"
func.func @dynamic_sum(%g: tensor<?x96xf32> {dlcomp.axes = ["n", ""]}, %x: tensor<?x64xf32> {dlcomp.axes = ["n", ""]}) -> tensor<96x64xf32> {
  %0 = "dlgraph.contract"(%g, %x) {equation = "km,kn->mn"} : (tensor<?x96xf32>, tensor<?x64xf32>) -> tensor<96x64xf32>
  return %0 : tensor<96x64xf32>
}

// CHECK-LABEL: func.func private @contract
// CHECK-NOT:   "single"
// CHECK-NOT:   "spill_every"
// CHECK:       return
func.func @cached_weights_need_no_shortcut(%x: tensor<?x1024xf32>, %w: tensor<1024x64xf32>) -> tensor<?x64xf32> {
  %0 = "dlgraph.contract"(%x, %w) {equation = "mk,kn->mn"} : (tensor<?x1024xf32>, tensor<1024x64xf32>) -> tensor<?x64xf32>
  return %0 : tensor<?x64xf32>
}

// CHECK-LABEL: func.func private @contract
// CHECK-NOT:   do = "unroll"
// CHECK:       return
func.func @cached_ones_are_not(%x: tensor<1x1024xf32>, %w: tensor<1024x64xf32>) -> tensor<1x64xf32> {
  %0 = "dlgraph.contract"(%x, %w) {equation = "mk,kn->mn"} : (tensor<1x1024xf32>, tensor<1024x64xf32>) -> tensor<1x64xf32>
  return %0 : tensor<1x64xf32>
}
