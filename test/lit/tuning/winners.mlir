// RUN: dlcomp-opt %s --use-img2col | filecheck %s
// RUN: dlcomp-opt %s --from=dlgraph --to=memref 2> %t | filecheck %s --check-prefix=STEPS
// RUN: filecheck %s --check-prefix=WARNING < %t

// Only the convolution that the module's winners name is unfolded.
// CHECK:       dlgraph.contract{{.*}} -> tensor<1x20x7xf32>
// CHECK-NOT:   dlgraph.contract
// CHECK:       dlgraph.conv

// A schedule that cannot be applied gives way to the default.
// STEPS:       @neg_{{.*}}dlcomp.schedule = {{\[\[}}{do = "unroll", loop = "i0"}]]
// STEPS:       @abs_{{.*}}do = "vectorize"
// WARNING:     the tuned schedule of abs_{{.*}} is not used: {{.*}}there is no loop 'gone'
module attributes {dlcomp.tuning = "{\"conv_50c9291fdeef\": {\"choices\": {\"img2col\": 1}}, \"neg_70903ca9b0be\": {\"steps\": [[{\"do\": \"unroll\", \"loop\": \"i0\"}]]}, \"abs_a561bf44fa81\": {\"steps\": [[{\"do\": \"unroll\", \"loop\": \"gone\"}]]}}"} {
  func.func @main(%x: tensor<1x3x7x6xf32>, %row: tensor<16xf32>) -> (tensor<1x7x5x4xf32>, tensor<1x7x3x2xf32>, tensor<16xf32>, tensor<16xf32>) {
    %w = "dlgraph.constant"() {value = dense<0.5> : tensor<7x3x3x3xf32>} : () -> tensor<7x3x3x3xf32>
    %0 = "dlgraph.conv"(%x, %w) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x3x7x6xf32>, tensor<7x3x3x3xf32>) -> tensor<1x7x5x4xf32>
    %1 = "dlgraph.conv"(%x, %w) {dilations = [1, 1], groups = 1, strides = [2, 2]} : (tensor<1x3x7x6xf32>, tensor<7x3x3x3xf32>) -> tensor<1x7x3x2xf32>
    %2 = "dlgraph.neg"(%row) : (tensor<16xf32>) -> tensor<16xf32>
    %3 = "dlgraph.abs"(%row) : (tensor<16xf32>) -> tensor<16xf32>
    return %0, %1, %2, %3 : tensor<1x7x5x4xf32>, tensor<1x7x3x2xf32>, tensor<16xf32>, tensor<16xf32>
  }
}
