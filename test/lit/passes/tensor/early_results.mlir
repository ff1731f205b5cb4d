// RUN: dlcomp-opt %s --convert-to-dltensor --fuse --finish-results-early | filecheck %s

// CHECK-LABEL: func.func @a_result_goes_up(
// CHECK:       call @exp
// CHECK:       call @reduce
// CHECK:       call @contract
// CHECK:       call @contract
func.func @a_result_goes_up(%arg0: tensor<?x4xf32>, %arg1: tensor<4x4xf32>) -> (tensor<?x4xf32>, tensor<?xf32>) {
  %0 = "dlgraph.exp"(%arg0) : (tensor<?x4xf32>) -> tensor<?x4xf32>
  %1 = "dlgraph.contract"(%0, %arg1) {equation = "mk,kn->mn"} : (tensor<?x4xf32>, tensor<4x4xf32>) -> tensor<?x4xf32>
  %2 = "dlgraph.contract"(%1, %arg1) {equation = "mk,kn->mn"} : (tensor<?x4xf32>, tensor<4x4xf32>) -> tensor<?x4xf32>
  %3 = "dlgraph.reduce"(%0) {axes = [1], kind = "sum"} : (tensor<?x4xf32>) -> tensor<?xf32>
  return %2, %3 : tensor<?x4xf32>, tensor<?xf32>
}

// CHECK-LABEL: func.func @not_one_that_others_read(
// CHECK:       call @exp
// CHECK:       call @contract
// CHECK:       call @reduce
// CHECK:       call @contract
func.func @not_one_that_others_read(%arg0: tensor<4x4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = "dlgraph.exp"(%arg0) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = "dlgraph.contract"(%0, %arg0) {equation = "mk,kn->mn"} : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = "dlgraph.reduce"(%0) {axes = [1], kind = "sum"} : (tensor<4x4xf32>) -> tensor<4xf32>
  %3 = "dlgraph.contract"(%1, %2) {equation = "mk,k->m"} : (tensor<4x4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2, %3 : tensor<4xf32>, tensor<4xf32>
}
