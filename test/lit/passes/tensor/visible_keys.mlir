// RUN: dlcomp-opt %s --convert-to-dltensor --recognise-attention --find-visible-keys | filecheck %s
// RUN: dlcomp-opt %s --convert-to-dltensor --recognise-attention --find-visible-keys=target=cuda:sm_80 | filecheck %s --check-prefix=GPU

// GPU-LABEL:   @mask_that_is_added(
// GPU:         "dltensor.plain_keys"
// CHECK-LABEL: @mask_that_is_added(
// CHECK:       %[[FIRST:.*]] = "dltensor.reduce"{{.*}}kind = "min"{{.*}} -> tensor<1x9xi32>
// CHECK:       %[[LAST:.*]] = "dltensor.reduce"{{.*}}kind = "max"{{.*}} -> tensor<1x9xi32>
// CHECK:       "dltensor.visible_keys"(%{{.*}}, %[[FIRST]], %[[LAST]],
func.func @mask_that_is_added(%q: tensor<2x9x8xf32>, %k: tensor<2x256x8xf32>, %v: tensor<2x256x8xf32>, %mask: tensor<9x256xf32>) -> tensor<2x9x8xf32> {
  %scores = "dlgraph.contract"(%q, %k) {equation = "hqd,hkd->hqk"} : (tensor<2x9x8xf32>, tensor<2x256x8xf32>) -> tensor<2x9x256xf32>
  %each = "dlgraph.broadcast"(%mask) {shape = [2, 9, 256]} : (tensor<9x256xf32>) -> tensor<2x9x256xf32>
  %masked = "dlgraph.add"(%scores, %each) : (tensor<2x9x256xf32>, tensor<2x9x256xf32>) -> tensor<2x9x256xf32>
  %weights = "dlgraph.softmax"(%masked) {axis = 2} : (tensor<2x9x256xf32>) -> tensor<2x9x256xf32>
  %mixed = "dlgraph.contract"(%weights, %v) {equation = "hqk,hkd->hqd"} : (tensor<2x9x256xf32>, tensor<2x256x8xf32>) -> tensor<2x9x8xf32>
  return %mixed : tensor<2x9x8xf32>
}

// CHECK-LABEL: @mask_that_selects(
// CHECK:       %[[FIRST:.*]] = "dltensor.reduce"{{.*}}kind = "min"{{.*}} -> tensor<1x9xi32>
// CHECK:       %[[LAST:.*]] = "dltensor.reduce"{{.*}}kind = "max"{{.*}} -> tensor<1x9xi32>
// CHECK:       "dltensor.visible_keys"(%{{.*}}, %[[FIRST]], %[[LAST]],
func.func @mask_that_selects(%q: tensor<2x9x8xf32>, %k: tensor<2x256x8xf32>, %v: tensor<2x256x8xf32>, %mask: tensor<9x256xi1>) -> tensor<2x9x8xf32> {
  %scores = "dlgraph.contract"(%q, %k) {equation = "hqd,hkd->hqk"} : (tensor<2x9x8xf32>, tensor<2x256x8xf32>) -> tensor<2x9x256xf32>
  %each = "dlgraph.broadcast"(%mask) {shape = [2, 9, 256]} : (tensor<9x256xi1>) -> tensor<2x9x256xi1>
  %low = "dlgraph.constant"() {value = dense<-3.0e38> : tensor<f32>} : () -> tensor<f32>
  %lows = "dlgraph.broadcast"(%low) {shape = [2, 9, 256]} : (tensor<f32>) -> tensor<2x9x256xf32>
  %masked = "dlgraph.select"(%each, %scores, %lows) : (tensor<2x9x256xi1>, tensor<2x9x256xf32>, tensor<2x9x256xf32>) -> tensor<2x9x256xf32>
  %weights = "dlgraph.softmax"(%masked) {axis = 2} : (tensor<2x9x256xf32>) -> tensor<2x9x256xf32>
  %mixed = "dlgraph.contract"(%weights, %v) {equation = "hqk,hkd->hqd"} : (tensor<2x9x256xf32>, tensor<2x256x8xf32>) -> tensor<2x9x8xf32>
  return %mixed : tensor<2x9x8xf32>
}

// CHECK-LABEL: @filler_that_a_score_could_be_below(
// CHECK-NOT:   visible_keys
// CHECK:       return
func.func @filler_that_a_score_could_be_below(%q: tensor<2x9x8xf32>, %k: tensor<2x256x8xf32>, %v: tensor<2x256x8xf32>, %mask: tensor<9x256xi1>) -> tensor<2x9x8xf32> {
  %scores = "dlgraph.contract"(%q, %k) {equation = "hqd,hkd->hqk"} : (tensor<2x9x8xf32>, tensor<2x256x8xf32>) -> tensor<2x9x256xf32>
  %each = "dlgraph.broadcast"(%mask) {shape = [2, 9, 256]} : (tensor<9x256xi1>) -> tensor<2x9x256xi1>
  %low = "dlgraph.constant"() {value = dense<-1.0e4> : tensor<f32>} : () -> tensor<f32>
  %lows = "dlgraph.broadcast"(%low) {shape = [2, 9, 256]} : (tensor<f32>) -> tensor<2x9x256xf32>
  %masked = "dlgraph.select"(%each, %scores, %lows) : (tensor<2x9x256xi1>, tensor<2x9x256xf32>, tensor<2x9x256xf32>) -> tensor<2x9x256xf32>
  %weights = "dlgraph.softmax"(%masked) {axis = 2} : (tensor<2x9x256xf32>) -> tensor<2x9x256xf32>
  %mixed = "dlgraph.contract"(%weights, %v) {equation = "hqk,hkd->hqd"} : (tensor<2x9x256xf32>, tensor<2x256x8xf32>) -> tensor<2x9x8xf32>
  return %mixed : tensor<2x9x8xf32>
}

// GPU-LABEL:   @bias_for_each_head_beside_the_mask(
// GPU-NOT:     plain_keys
// GPU:         "dltensor.visible_keys"
func.func @bias_for_each_head_beside_the_mask(%q: tensor<2x9x8xf32>, %k: tensor<2x256x8xf32>, %v: tensor<2x256x8xf32>, %bias: tensor<2x9x256xf32>, %mask: tensor<9x256xf32>) -> tensor<2x9x8xf32> {
  %scores = "dlgraph.contract"(%q, %k) {equation = "hqd,hkd->hqk"} : (tensor<2x9x8xf32>, tensor<2x256x8xf32>) -> tensor<2x9x256xf32>
  %biased = "dlgraph.add"(%scores, %bias) : (tensor<2x9x256xf32>, tensor<2x9x256xf32>) -> tensor<2x9x256xf32>
  %each = "dlgraph.broadcast"(%mask) {shape = [2, 9, 256]} : (tensor<9x256xf32>) -> tensor<2x9x256xf32>
  %masked = "dlgraph.add"(%biased, %each) : (tensor<2x9x256xf32>, tensor<2x9x256xf32>) -> tensor<2x9x256xf32>
  %weights = "dlgraph.softmax"(%masked) {axis = 2} : (tensor<2x9x256xf32>) -> tensor<2x9x256xf32>
  %mixed = "dlgraph.contract"(%weights, %v) {equation = "hqk,hkd->hqd"} : (tensor<2x9x256xf32>, tensor<2x256x8xf32>) -> tensor<2x9x8xf32>
  return %mixed : tensor<2x9x8xf32>
}

// CHECK-LABEL: @few_keys(
// CHECK-NOT:   visible_keys
// CHECK:       return
func.func @few_keys(%q: tensor<2x9x8xf32>, %k: tensor<2x64x8xf32>, %v: tensor<2x64x8xf32>, %mask: tensor<9x64xf32>) -> tensor<2x9x8xf32> {
  %scores = "dlgraph.contract"(%q, %k) {equation = "hqd,hkd->hqk"} : (tensor<2x9x8xf32>, tensor<2x64x8xf32>) -> tensor<2x9x64xf32>
  %each = "dlgraph.broadcast"(%mask) {shape = [2, 9, 64]} : (tensor<9x64xf32>) -> tensor<2x9x64xf32>
  %masked = "dlgraph.add"(%scores, %each) : (tensor<2x9x64xf32>, tensor<2x9x64xf32>) -> tensor<2x9x64xf32>
  %weights = "dlgraph.softmax"(%masked) {axis = 2} : (tensor<2x9x64xf32>) -> tensor<2x9x64xf32>
  %mixed = "dlgraph.contract"(%weights, %v) {equation = "hqk,hkd->hqd"} : (tensor<2x9x64xf32>, tensor<2x64x8xf32>) -> tensor<2x9x8xf32>
  return %mixed : tensor<2x9x8xf32>
}

// CHECK-LABEL: @mask_for_each_head(
// CHECK-NOT:   visible_keys
// CHECK:       return
func.func @mask_for_each_head(%q: tensor<2x9x8xf32>, %k: tensor<2x256x8xf32>, %v: tensor<2x256x8xf32>, %mask: tensor<2x9x256xf32>) -> tensor<2x9x8xf32> {
  %scores = "dlgraph.contract"(%q, %k) {equation = "hqd,hkd->hqk"} : (tensor<2x9x8xf32>, tensor<2x256x8xf32>) -> tensor<2x9x256xf32>
  %masked = "dlgraph.add"(%scores, %mask) : (tensor<2x9x256xf32>, tensor<2x9x256xf32>) -> tensor<2x9x256xf32>
  %weights = "dlgraph.softmax"(%masked) {axis = 2} : (tensor<2x9x256xf32>) -> tensor<2x9x256xf32>
  %mixed = "dlgraph.contract"(%weights, %v) {equation = "hqk,hkd->hqd"} : (tensor<2x9x256xf32>, tensor<2x256x8xf32>) -> tensor<2x9x8xf32>
  return %mixed : tensor<2x9x8xf32>
}
