// RUN: dlcomp-opt %s --check-state | filecheck %s

// CHECK-LABEL: @a_size_that_may_differ_is_checked(
// CHECK:       "dlgraph.check"{{.*}}axis 0 of the state 'input0' and of its next value
func.func @a_size_that_may_differ_is_checked(%s: tensor<?xf32> {dlcomp.axes = ["n"], dlcomp.state = 0}, %x: tensor<?xf32> {dlcomp.axes = ["m"]}) -> tensor<?xf32> {
  %0 = "dlgraph.neg"(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @an_equal_size_is_not(
// CHECK-NEXT:  dlgraph.neg
// CHECK-NEXT:  return
func.func @an_equal_size_is_not(%s: tensor<?xf32> {dlcomp.axes = ["n"], dlcomp.state = 0}) -> tensor<?xf32> {
  %0 = "dlgraph.neg"(%s) : (tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
