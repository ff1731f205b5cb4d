// RUN: dlcomp-opt %s --convert-to-dltensor --assign-layouts=target=x86-64-v4 --recognise-attention --pack-late=target=x86-64-v4 -o %t.mlir
// RUN: filecheck %s < %t.mlir
// RUN: dlcomp-opt %t.mlir --fuse -o %t.fused.mlir
// RUN: dlcomp-opt %t.fused.mlir --from=dltensor --to=memref --target=x86-64-v4 | filecheck %s --check-prefix=SCHEDULE

// CHECK-LABEL: @few_rows(
// CHECK-NOT:   dltensor.pack
// CHECK:       return
// SCHEDULE:    memref<1024x512xf32>
// SCHEDULE-SAME: {do = "pack"}
func.func @few_rows(%x: tensor<32x512xf32>, %w: tensor<1024x512xf32>) -> tensor<32x1024xf32> {
  %0 = "dlgraph.contract"(%x, %w) {equation = "mk,nk->mn"} : (tensor<32x512xf32>, tensor<1024x512xf32>) -> tensor<32x1024xf32>
  return %0 : tensor<32x1024xf32>
}

// The sum goes in blocks, so that a panel stays cached.
// CHECK-LABEL: @larger_than_the_caches(
// CHECK-NOT:   dltensor.pack
// CHECK:       return
// SCHEDULE:    memref<50257x768xf32>
// SCHEDULE-SAME: do = "spill"
// SCHEDULE-SAME: {do = "pack"}
func.func @larger_than_the_caches(%x: tensor<512x50257xf32>, %w: tensor<50257x768xf32>) -> tensor<512x768xf32> {
  %0 = "dlgraph.contract"(%x, %w) {equation = "mk,kn->mn"} : (tensor<512x50257xf32>, tensor<50257x768xf32>) -> tensor<512x768xf32>
  return %0 : tensor<512x768xf32>
}

// SCHEDULE-NOT: {do = "pack"}

// CHECK-LABEL: @many_rows_repay_a_copy(
// CHECK:       dltensor.pack
// CHECK:       return
func.func @many_rows_repay_a_copy(%x: tensor<512x512xf32>, %w: tensor<1024x512xf32>) -> tensor<512x1024xf32> {
  %0 = "dlgraph.contract"(%x, %w) {equation = "mk,nk->mn"} : (tensor<512x512xf32>, tensor<1024x512xf32>) -> tensor<512x1024xf32>
  return %0 : tensor<512x1024xf32>
}

// CHECK-LABEL: @too_few_panels_for_the_threads(
// CHECK:       dltensor.pack
// CHECK:       return
func.func @too_few_panels_for_the_threads(%x: tensor<32x4096xf32>, %w: tensor<96x4096xf32>) -> tensor<32x96xf32> {
  %0 = "dlgraph.contract"(%x, %w) {equation = "mk,nk->mn"} : (tensor<32x4096xf32>, tensor<96x4096xf32>) -> tensor<32x96xf32>
  return %0 : tensor<32x96xf32>
}

// CHECK-LABEL: @one_kernel_with_its_softmax(
// CHECK:       dltensor.pack
// CHECK:       return
func.func @one_kernel_with_its_softmax(%x: tensor<32x512xf32>, %w: tensor<1024x512xf32>) -> tensor<32x1024xf32> {
  %0 = "dlgraph.contract"(%x, %w) {equation = "mk,nk->mn"} : (tensor<32x512xf32>, tensor<1024x512xf32>) -> tensor<32x1024xf32>
  %1 = "dlgraph.softmax"(%0) {axis = 1} : (tensor<32x1024xf32>) -> tensor<32x1024xf32>
  return %1 : tensor<32x1024xf32>
}
