// RUN: dlcomp-opt %s --reorder-contractions | filecheck %s
// RUN: dlcomp-opt %s --reorder-contractions=floats=false | filecheck %s --check-prefix=EXACT

// CHECK-LABEL: @vector_goes_first(
// CHECK-NEXT:  (%arg2, %arg3)
// CHECK-NEXT:  -> tensor<8xi32>
// CHECK-NEXT:  -> tensor<8xi32>
// CHECK-NEXT:  return
func.func @vector_goes_first(%arg0: tensor<8x8xi32>, %arg1: tensor<8x8xi32>, %arg2: tensor<8x8xi32>, %arg3: tensor<8xi32>) -> tensor<8xi32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "mk,kn->mn"} : (tensor<8x8xi32>, tensor<8x8xi32>) -> tensor<8x8xi32>
  %1 = "dlgraph.contract"(%0, %arg2) {equation = "mk,kn->mn"} : (tensor<8x8xi32>, tensor<8x8xi32>) -> tensor<8x8xi32>
  %2 = "dlgraph.contract"(%1, %arg3) {equation = "mk,k->m"} : (tensor<8x8xi32>, tensor<8xi32>) -> tensor<8xi32>
  return %2 : tensor<8xi32>
}

// CHECK-LABEL: @row_goes_first(
// CHECK-NEXT:  -> tensor<{{1x8|8x1}}xi32>
// CHECK-NEXT:  -> tensor<1x8xi32>
func.func @row_goes_first(%arg0: tensor<1x8xi32>, %arg1: tensor<8x8xi32>, %arg2: tensor<8x8xi32>) -> tensor<1x8xi32> {
  %0 = "dlgraph.contract"(%arg1, %arg2) {equation = "mk,kn->mn"} : (tensor<8x8xi32>, tensor<8x8xi32>) -> tensor<8x8xi32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<1x8xi32>, tensor<8x8xi32>) -> tensor<1x8xi32>
  return %1 : tensor<1x8xi32>
}

// CHECK-LABEL: @batched(
// CHECK-NEXT:  (%arg1, %arg2)
func.func @batched(%arg0: tensor<?x8x8xi32> {dlcomp.axes = ["n", "", ""]}, %arg1: tensor<?x8x8xi32> {dlcomp.axes = ["n", "", ""]}, %arg2: tensor<8x2xi32>) -> tensor<?x8x2xi32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "Amk,Akn->Amn"} : (tensor<?x8x8xi32>, tensor<?x8x8xi32>) -> tensor<?x8x8xi32>
  %1 = "dlgraph.contract"(%0, %arg2) {equation = "Amk,kn->Amn"} : (tensor<?x8x8xi32>, tensor<8x2xi32>) -> tensor<?x8x2xi32>
  return %1 : tensor<?x8x2xi32>
}

// CHECK-LABEL: @constants_go_first(
// CHECK:       "dlgraph.contract"(%0, %1)
func.func @constants_go_first(%arg0: tensor<?x2xi32> {dlcomp.axes = ["n", ""]}) -> tensor<?x2xi32> {
  %0 = "dlgraph.constant"() {value = dense<[[0, 1], [2, 3]]> : tensor<2x2xi32>} : () -> tensor<2x2xi32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<?x2xi32>, tensor<2x2xi32>) -> tensor<?x2xi32>
  %2 = "dlgraph.constant"() {value = dense<[[4, 5], [6, 7]]> : tensor<2x2xi32>} : () -> tensor<2x2xi32>
  %3 = "dlgraph.contract"(%1, %2) {equation = "mk,kn->mn"} : (tensor<?x2xi32>, tensor<2x2xi32>) -> tensor<?x2xi32>
  return %3 : tensor<?x2xi32>
}

// CHECK-LABEL: @low_rank_stays(
// CHECK-NEXT:  (%arg0, %arg1)
func.func @low_rank_stays(%arg0: tensor<8x8xi32>, %arg1: tensor<8x1xi32>, %arg2: tensor<1x8xi32>) -> tensor<8x8xi32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "mk,kn->mn"} : (tensor<8x8xi32>, tensor<8x1xi32>) -> tensor<8x1xi32>
  %1 = "dlgraph.contract"(%0, %arg2) {equation = "mk,kn->mn"} : (tensor<8x1xi32>, tensor<1x8xi32>) -> tensor<8x8xi32>
  return %1 : tensor<8x8xi32>
}

// CHECK-LABEL: @saving_depends_on_a_size(
// CHECK-NEXT:  (%arg0, %arg1)
func.func @saving_depends_on_a_size(%arg0: tensor<?x8xi32> {dlcomp.axes = ["n", ""]}, %arg1: tensor<8x8xi32>, %arg2: tensor<8xi32>) -> tensor<?xi32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "mk,kn->mn"} : (tensor<?x8xi32>, tensor<8x8xi32>) -> tensor<?x8xi32>
  %1 = "dlgraph.contract"(%0, %arg2) {equation = "mk,k->m"} : (tensor<?x8xi32>, tensor<8xi32>) -> tensor<?xi32>
  return %1 : tensor<?xi32>
}

// Their product is about to be folded. Were it not, the other grouping would be cheaper.
// CHECK-LABEL: @constants_are_grouped_for_good(
// CHECK:       %[[BOTH:.*]] = "dlgraph.contract"(%0, %1)
// CHECK-NEXT:  "dlgraph.contract"(%arg0, %[[BOTH]])
func.func @constants_are_grouped_for_good(%arg0: tensor<1x8xi32>) -> tensor<1x8xi32> {
  %0 = "dlgraph.constant"() {value = dense<2> : tensor<8x8xi32>} : () -> tensor<8x8xi32>
  %1 = "dlgraph.constant"() {value = dense<3> : tensor<8x8xi32>} : () -> tensor<8x8xi32>
  %2 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<1x8xi32>, tensor<8x8xi32>) -> tensor<1x8xi32>
  %3 = "dlgraph.contract"(%2, %1) {equation = "mk,kn->mn"} : (tensor<1x8xi32>, tensor<8x8xi32>) -> tensor<1x8xi32>
  return %3 : tensor<1x8xi32>
}

// CHECK-LABEL: @product_used_twice(
// CHECK-NEXT:  (%arg0, %arg1)
// CHECK-NEXT:  (%0, %arg2)
func.func @product_used_twice(%arg0: tensor<8x8xi32>, %arg1: tensor<8x8xi32>, %arg2: tensor<8xi32>) -> (tensor<8xi32>, tensor<8x8xi32>) {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "mk,kn->mn"} : (tensor<8x8xi32>, tensor<8x8xi32>) -> tensor<8x8xi32>
  %1 = "dlgraph.contract"(%0, %arg2) {equation = "mk,k->m"} : (tensor<8x8xi32>, tensor<8xi32>) -> tensor<8xi32>
  return %1, %0 : tensor<8xi32>, tensor<8x8xi32>
}

// CHECK-LABEL: @floats(
// CHECK-NEXT:  (%arg1, %arg2)
// EXACT-LABEL: @floats(
// EXACT-NEXT:  (%arg0, %arg1)
func.func @floats(%arg0: tensor<8x8xf32>, %arg1: tensor<8x8xf32>, %arg2: tensor<8xf32>) -> tensor<8xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "mk,kn->mn"} : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %1 = "dlgraph.contract"(%0, %arg2) {equation = "mk,k->m"} : (tensor<8x8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return %1 : tensor<8xf32>
}
