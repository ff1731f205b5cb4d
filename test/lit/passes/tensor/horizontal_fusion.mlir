// RUN: dlcomp-opt %s --merge-siblings | filecheck %s

// CHECK-LABEL: @products_of_one_input_merge(
// CHECK:       dlgraph.contract{{.*}} -> tensor<?x48xf32>
// CHECK-NOT:   dlgraph.contract
// CHECK:       dlgraph.slice{{.*}} starts = [0, 0]
// CHECK:       dlgraph.slice{{.*}} starts = [0, 16]
func.func @products_of_one_input_merge(%arg0: tensor<?x8xf32> {dlcomp.axes = ["n", ""]}) -> (tensor<?x16xf32>, tensor<?x32xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x16xf32>} : () -> tensor<8x16xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<?x8xf32>, tensor<8x16xf32>) -> tensor<?x16xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x32xf32>} : () -> tensor<8x32xf32>
  %3 = "dlgraph.contract"(%arg0, %2) {equation = "mk,kn->mn"} : (tensor<?x8xf32>, tensor<8x32xf32>) -> tensor<?x32xf32>
  return %1, %3 : tensor<?x16xf32>, tensor<?x32xf32>
}

// CHECK-LABEL: @biases_come_along(
// CHECK:       dlgraph.add{{.*}} -> tensor<5x96xf32>
// CHECK-NOT:   dlgraph.add
// CHECK:       return
func.func @biases_come_along(%arg0: tensor<5x8xf32>) -> (tensor<5x32xf32>, tensor<5x16xf32>, tensor<5x48xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x32xf32>} : () -> tensor<8x32xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x32xf32>) -> tensor<5x32xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<32xf32>} : () -> tensor<32xf32>
  %3 = "dlgraph.broadcast"(%2) {shape = [5, 32]} : (tensor<32xf32>) -> tensor<5x32xf32>
  %4 = "dlgraph.add"(%1, %3) : (tensor<5x32xf32>, tensor<5x32xf32>) -> tensor<5x32xf32>
  %5 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x16xf32>} : () -> tensor<8x16xf32>
  %6 = "dlgraph.contract"(%arg0, %5) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x16xf32>) -> tensor<5x16xf32>
  %7 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x48xf32>} : () -> tensor<8x48xf32>
  %8 = "dlgraph.contract"(%arg0, %7) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x48xf32>) -> tensor<5x48xf32>
  %9 = "dlgraph.constant"() {value = dense<0.5> : tensor<48xf32>} : () -> tensor<48xf32>
  %10 = "dlgraph.broadcast"(%9) {shape = [5, 48]} : (tensor<48xf32>) -> tensor<5x48xf32>
  %11 = "dlgraph.add"(%8, %10) : (tensor<5x48xf32>, tensor<5x48xf32>) -> tensor<5x48xf32>
  return %4, %6, %11 : tensor<5x32xf32>, tensor<5x16xf32>, tensor<5x48xf32>
}

// CHECK-LABEL: @other_inputs_stay(
// CHECK:       dlgraph.contract
// CHECK:       dlgraph.contract
func.func @other_inputs_stay(%arg0: tensor<5x8xf32>, %arg1: tensor<5x8xf32>) -> (tensor<5x16xf32>, tensor<5x32xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x16xf32>} : () -> tensor<8x16xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x16xf32>) -> tensor<5x16xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x32xf32>} : () -> tensor<8x32xf32>
  %3 = "dlgraph.contract"(%arg1, %2) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x32xf32>) -> tensor<5x32xf32>
  return %1, %3 : tensor<5x16xf32>, tensor<5x32xf32>
}

// CHECK-LABEL: @product_with_an_epilogue_stays(
// CHECK:       dlgraph.contract
// CHECK:       dlgraph.contract
func.func @product_with_an_epilogue_stays(%arg0: tensor<5x8xf32>) -> (tensor<5x16xf32>, tensor<5x32xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x16xf32>} : () -> tensor<8x16xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x16xf32>) -> tensor<5x16xf32>
  %2 = "dlgraph.tanh"(%1) : (tensor<5x16xf32>) -> tensor<5x16xf32>
  %3 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x32xf32>} : () -> tensor<8x32xf32>
  %4 = "dlgraph.contract"(%arg0, %3) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x32xf32>) -> tensor<5x32xf32>
  return %2, %4 : tensor<5x16xf32>, tensor<5x32xf32>
}

// CHECK-LABEL: @odd_widths_stay(
// CHECK:       dlgraph.contract
// CHECK:       dlgraph.contract
func.func @odd_widths_stay(%arg0: tensor<5x8xf32>) -> (tensor<5x5xf32>, tensor<5x7xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x5xf32>} : () -> tensor<8x5xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x5xf32>) -> tensor<5x5xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x7xf32>} : () -> tensor<8x7xf32>
  %3 = "dlgraph.contract"(%arg0, %2) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x7xf32>) -> tensor<5x7xf32>
  return %1, %3 : tensor<5x5xf32>, tensor<5x7xf32>
}

// CHECK-LABEL: @shared_weights_stay(
// CHECK-NOT:   dlgraph.slice
// CHECK:       return
func.func @shared_weights_stay(%arg0: tensor<5x8xf32>, %arg1: tensor<5x8xf32>) -> (tensor<5x16xf32>, tensor<5x32xf32>, tensor<5x16xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x16xf32>} : () -> tensor<8x16xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x16xf32>) -> tensor<5x16xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x32xf32>} : () -> tensor<8x32xf32>
  %3 = "dlgraph.contract"(%arg0, %2) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x32xf32>) -> tensor<5x32xf32>
  %4 = "dlgraph.contract"(%arg1, %0) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x16xf32>) -> tensor<5x16xf32>
  return %1, %3, %4 : tensor<5x16xf32>, tensor<5x32xf32>, tensor<5x16xf32>
}

// CHECK-LABEL: @products_in_two_branches_stay(
// CHECK-NOT:   dlgraph.slice
// CHECK:       return
func.func @products_in_two_branches_stay(%arg0: tensor<5x8xf32>, %arg1: tensor<i1>) -> tensor<5x16xf32> {
  %0 = "dlgraph.item"(%arg1) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %1 = arith.cmpi ne, %0, %c0 : index
  %2 = scf.if %1 -> (tensor<5x16xf32>) {
    %3 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x16xf32>} : () -> tensor<8x16xf32>
    %4 = "dlgraph.contract"(%arg0, %3) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x16xf32>) -> tensor<5x16xf32>
    scf.yield %4 : tensor<5x16xf32>
  } else {
    %3 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x16xf32>} : () -> tensor<8x16xf32>
    %4 = "dlgraph.contract"(%arg0, %3) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x16xf32>) -> tensor<5x16xf32>
    scf.yield %4 : tensor<5x16xf32>
  }
  return %2 : tensor<5x16xf32>
}
