// RUN: dlcomp-opt %s --split-input-file --to=memref --target=x86-64-v4 | filecheck %s

// A tile of 12 rows by 2 vectors would wait for its loads, so it covers two blocks of features.
// CHECK:       {{^}}module
// CHECK:       "split", factor = 2 : i64, inner = "i1_1"{{.*}}"tensorize", lanes = 16 : i64, rows = ["i3_1", "i1_1"]
func.func @main(%x: tensor<1x64x24x24xf32>) -> tensor<1x128x12x12xf32> {
  %w = "dlgraph.constant"() {value = dense<0.1> : tensor<128x64x2x2xf32>} : () -> tensor<128x64x2x2xf32>
  %y = "dlgraph.conv"(%x, %w) {dilations = [1, 1], groups = 1, strides = [2, 2]} : (tensor<1x64x24x24xf32>, tensor<128x64x2x2xf32>) -> tensor<1x128x12x12xf32>
  return %y : tensor<1x128x12x12xf32>
}

// -----

// Three blocks make no pairs.
// CHECK:       {{^}}module
// CHECK:       "tensorize", lanes = 16 : i64, rows = ["i3"]
func.func @main(%x: tensor<1x64x24x24xf32>) -> tensor<1x96x12x12xf32> {
  %w = "dlgraph.constant"() {value = dense<0.1> : tensor<96x64x2x2xf32>} : () -> tensor<96x64x2x2xf32>
  %y = "dlgraph.conv"(%x, %w) {dilations = [1, 1], groups = 1, strides = [2, 2]} : (tensor<1x64x24x24xf32>, tensor<96x64x2x2xf32>) -> tensor<1x96x12x12xf32>
  return %y : tensor<1x96x12x12xf32>
}

// -----

// Of five, the last is alone.
// CHECK:       {{^}}module
// CHECK:       "split", factor = 2 : i64, inner = "i1_1"{{.*}}"tensorize", lanes = 16 : i64, rows = ["i3_1", "i1_1"]
func.func @main(%x: tensor<1x64x36x36xf32>) -> tensor<1x160x18x18xf32> {
  %w = "dlgraph.constant"() {value = dense<0.1> : tensor<160x64x2x2xf32>} : () -> tensor<160x64x2x2xf32>
  %y = "dlgraph.conv"(%x, %w) {dilations = [1, 1], groups = 1, strides = [2, 2]} : (tensor<1x64x36x36xf32>, tensor<160x64x2x2xf32>) -> tensor<1x160x18x18xf32>
  return %y : tensor<1x160x18x18xf32>
}

// -----

// Half floats are widened once for many rows.
// CHECK:       {{^}}module
// CHECK:       xi16>{{.*}}{do = "pack"}
func.func @main(%x: tensor<100x384xf32>) -> tensor<100x768xf32> {
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<384x768xf32>} : () -> tensor<384x768xf32>
  %y = "dlgraph.contract"(%x, %w) {equation = "mk,kn->mn"} : (tensor<100x384xf32>, tensor<384x768xf32>) -> tensor<100x768xf32>
  return %y : tensor<100x768xf32>
}

// -----

// For a few, they are widened in the tile.
// CHECK:       {{^}}module
// CHECK:       xi16>{{.*}}dlcomp.schedule
// CHECK-NOT:   {do = "pack"}
func.func @main(%x: tensor<20x384xf32>) -> tensor<20x768xf32> {
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<384x768xf32>} : () -> tensor<384x768xf32>
  %y = "dlgraph.contract"(%x, %w) {equation = "mk,kn->mn"} : (tensor<20x384xf32>, tensor<384x768xf32>) -> tensor<20x768xf32>
  return %y : tensor<20x768xf32>
}

// -----

// With one vector of features, the taps along a line are written out, and share the broadcasts.
// CHECK:       {{^}}module
// CHECK:       {do = "unroll", loop = "r1"}{{.*}}"tensorize", lanes = 16 : i64, rows = ["i3_1"]
func.func @main(%x: tensor<1x64x3x66xf32>) -> tensor<1x16x1x64xf32> {
  %w = "dlgraph.constant"() {value = dense<0.1> : tensor<16x64x3x3xf32>} : () -> tensor<16x64x3x3xf32>
  %y = "dlgraph.conv"(%x, %w) {dilations = [1, 1], groups = 1, strides = [2, 1]} : (tensor<1x64x3x66xf32>, tensor<16x64x3x3xf32>) -> tensor<1x16x1x64xf32>
  return %y : tensor<1x16x1x64xf32>
}
