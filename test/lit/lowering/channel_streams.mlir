// RUN: dlcomp-opt %s --to=memref --target=x86-64-v3 | filecheck %s
// RUN: dlcomp-opt %s --to=memref --target=x86-64-v4 | filecheck %s --check-prefix=AVX512

// With AVX2 the sum is cut so that few places are read at once, but never into very short parts.
// CHECK:      {do = "split", factor = 128 : i64, inner = "r2_1", loop = "r2"}{{.*}}{do = "spill", loop = "r2"}
// Where channels lie in blocks, a tile fetches its next block instead.
// CHECK:      dlcomp.schedule{{.*}}{argument = 0 : i64, do = "prefetch", loop = "r2"}
// AVX512:     dlcomp.schedule
// AVX512-NOT: {{factor = 128 : i64, inner = "r2_1"|"prefetch", loop = "r2"}}
func.func @main(%x: tensor<1x1024x14x14xf32>) -> tensor<1x512x14x14xf32> {
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<256x1024x1x1xf32>} : () -> tensor<256x1024x1x1xf32>
  %y = "dlgraph.conv"(%x, %w) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x1024x14x14xf32>, tensor<256x1024x1x1xf32>) -> tensor<1x256x14x14xf32>
  %v = "dlgraph.constant"() {value = dense<0.5> : tensor<512x256x1x1xf32>} : () -> tensor<512x256x1x1xf32>
  %z = "dlgraph.conv"(%y, %v) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x256x14x14xf32>, tensor<512x256x1x1xf32>) -> tensor<1x512x14x14xf32>
  return %z : tensor<1x512x14x14xf32>
}
