// RUN: dlcomp-opt %s --convert-to-dltensor --fuse=remarks 2> %t \
// RUN:   | grep -E 'func @|call|scf.if|return' | filecheck %s
// RUN: filecheck %s --check-prefix=WHY < %t

// CHECK-LABEL: @elementwise_chain(
// CHECK-NEXT:  call @exp_sub_tanh_{{[0-9a-f]+}}(
// CHECK-NEXT:  return
func.func @elementwise_chain(%arg0: tensor<?x6xf32> {dlcomp.axes = ["n", ""]}, %arg1: tensor<?x6xf32> {dlcomp.axes = ["n", ""]}) -> tensor<?x6xf32> {
  %0 = "dlgraph.exp"(%arg0) : (tensor<?x6xf32>) -> tensor<?x6xf32>
  %1 = "dlgraph.sub"(%0, %arg1) : (tensor<?x6xf32>, tensor<?x6xf32>) -> tensor<?x6xf32>
  %2 = "dlgraph.tanh"(%1) : (tensor<?x6xf32>) -> tensor<?x6xf32>
  return %2 : tensor<?x6xf32>
}

// CHECK-LABEL: @into_a_reduction(
// CHECK-NEXT:  call @reduce_exp_{{[0-9a-f]+}}(
// CHECK-NEXT:  return
func.func @into_a_reduction(%arg0: tensor<4x6xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.exp"(%arg0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  %1 = "dlgraph.reduce"(%0) {axes = [1], kind = "sum"} : (tensor<4x6xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @epilogue_of_a_product(
// CHECK-NEXT:  call @contract_add_tanh_{{[0-9a-f]+}}(
// CHECK-NEXT:  return
func.func @epilogue_of_a_product(%arg0: tensor<4x6xf32>) -> tensor<4x20xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<6x20xf32>} : () -> tensor<6x20xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<4x6xf32>, tensor<6x20xf32>) -> tensor<4x20xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<20xf32>} : () -> tensor<20xf32>
  %3 = "dlgraph.broadcast"(%2) {shape = [4, 20]} : (tensor<20xf32>) -> tensor<4x20xf32>
  %4 = "dlgraph.add"(%1, %3) : (tensor<4x20xf32>, tensor<4x20xf32>) -> tensor<4x20xf32>
  %5 = "dlgraph.tanh"(%4) : (tensor<4x20xf32>) -> tensor<4x20xf32>
  return %5 : tensor<4x20xf32>
}

// CHECK-LABEL: @through_views(
// CHECK-NEXT:  call @exp_tanh_{{[0-9a-f]+}}(
// CHECK-NEXT:  return
func.func @through_views(%arg0: tensor<4x6xf32>) -> tensor<6x2x2xf32> {
  %0 = "dlgraph.exp"(%arg0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  %1 = "dlgraph.reshape"(%0) {shape = [2, 2, 6]} : (tensor<4x6xf32>) -> tensor<2x2x6xf32>
  %2 = "dlgraph.transpose"(%1) {perm = [2, 0, 1]} : (tensor<2x2x6xf32>) -> tensor<6x2x2xf32>
  %3 = "dlgraph.tanh"(%2) : (tensor<6x2x2xf32>) -> tensor<6x2x2xf32>
  return %3 : tensor<6x2x2xf32>
}

// CHECK-LABEL: @cheap_op_is_computed_twice(
// CHECK-NEXT:  call @neg_exp_{{[0-9a-f]+}}(
// CHECK-NEXT:  call @neg_tanh_{{[0-9a-f]+}}(
// CHECK-NEXT:  return
func.func @cheap_op_is_computed_twice(%arg0: tensor<4x6xf32>) -> (tensor<4x6xf32>, tensor<4x6xf32>) {
  %0 = "dlgraph.neg"(%arg0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  %1 = "dlgraph.exp"(%0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  %2 = "dlgraph.tanh"(%0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  return %1, %2 : tensor<4x6xf32>, tensor<4x6xf32>
}

// CHECK-LABEL: @costly_op_is_stored(
// CHECK-NEXT:  call @sin_{{[0-9a-f]+}}(
// CHECK-NEXT:  call @exp_{{[0-9a-f]+}}(
// CHECK-NEXT:  call @tanh_{{[0-9a-f]+}}(
// CHECK-NEXT:  return
// WHY-DAG:     dlgraph.sin ({{.*}}fuse.mlir:{{.*}}) is not fused into dlgraph.exp ({{.*}}): it is read in 2 ways
func.func @costly_op_is_stored(%arg0: tensor<4x6xf32>) -> (tensor<4x6xf32>, tensor<4x6xf32>) {
  %0 = "dlgraph.sin"(%arg0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  %1 = "dlgraph.exp"(%0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  %2 = "dlgraph.tanh"(%0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  return %1, %2 : tensor<4x6xf32>, tensor<4x6xf32>
}

// CHECK-LABEL: @operand_of_a_product_is_stored(
// CHECK-NEXT:  call @erf_{{[0-9a-f]+}}(
// CHECK-NEXT:  call @contract_{{[0-9a-f]+}}(
// CHECK-NEXT:  return
// WHY-DAG:     dlgraph.erf ({{.*}}fuse.mlir:{{.*}}) is not fused into dlgraph.contract ({{.*}}): each element would be computed many times
func.func @operand_of_a_product_is_stored(%arg0: tensor<4x6xf32>) -> tensor<4x20xf32> {
  %0 = "dlgraph.erf"(%arg0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  %1 = "dlgraph.constant"() {value = dense<0.5> : tensor<6x20xf32>} : () -> tensor<6x20xf32>
  %2 = "dlgraph.contract"(%0, %1) {equation = "mk,kn->mn"} : (tensor<4x6xf32>, tensor<6x20xf32>) -> tensor<4x20xf32>
  return %2 : tensor<4x20xf32>
}

// CHECK-LABEL: @output_is_stored(
// CHECK-NEXT:  call @cos_{{[0-9a-f]+}}(
// CHECK-NEXT:  call @neg_{{[0-9a-f]+}}(
// CHECK-NEXT:  return
// WHY-DAG:     dlgraph.cos ({{.*}}fuse.mlir:{{.*}}) is not fused into dlgraph.neg ({{.*}}): its result is needed in memory anyway
func.func @output_is_stored(%arg0: tensor<4x6xf32>) -> (tensor<4x6xf32>, tensor<4x6xf32>) {
  %0 = "dlgraph.cos"(%arg0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  %1 = "dlgraph.neg"(%0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  return %0, %1 : tensor<4x6xf32>, tensor<4x6xf32>
}

// CHECK-LABEL: @two_products_are_two_kernels(
// CHECK-NEXT:  call @contract_{{[0-9a-f]+}}(
// CHECK-NEXT:  call @contract_mul_{{[0-9a-f]+}}(
// CHECK-NEXT:  return
// WHY-DAG:     dlgraph.contract ({{.*}}fuse.mlir:{{.*}}) is not fused into dlgraph.mul ({{.*}}): the kernel has a reduction already
func.func @two_products_are_two_kernels(%arg0: tensor<4x6xf32>, %arg1: tensor<4x7xf32>) -> tensor<4x20xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<6x20xf32>} : () -> tensor<6x20xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<4x6xf32>, tensor<6x20xf32>) -> tensor<4x20xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<7x20xf32>} : () -> tensor<7x20xf32>
  %3 = "dlgraph.contract"(%arg1, %2) {equation = "mk,kn->mn"} : (tensor<4x7xf32>, tensor<7x20xf32>) -> tensor<4x20xf32>
  %4 = "dlgraph.mul"(%1, %3) : (tensor<4x20xf32>, tensor<4x20xf32>) -> tensor<4x20xf32>
  return %4 : tensor<4x20xf32>
}

// CHECK-LABEL: @epilogue_of_either_reduction(
// CHECK-NEXT:  scf.if
// CHECK-NEXT:  call @reduce_exp_mul_insert_{{[0-9a-f]+}}(
// CHECK-NEXT:  call @reduce_exp_mul_insert_{{[0-9a-f]+}}(
// CHECK-NEXT:  return
func.func @epilogue_of_either_reduction(%arg0: tensor<4x6xf32>, %arg1: tensor<i1>) -> tensor<4xf32> {
  %0 = "dlgraph.item"(%arg1) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %1 = arith.cmpi ne, %0, %c0 : index
  %2 = scf.if %1 -> (tensor<4xf32>) {
    %5 = "dlgraph.reduce"(%arg0) {axes = [1], kind = "sum"} : (tensor<4x6xf32>) -> tensor<4xf32>
    scf.yield %5 : tensor<4xf32>
  } else {
    %5 = "dlgraph.reduce"(%arg0) {axes = [1], kind = "max"} : (tensor<4x6xf32>) -> tensor<4xf32>
    scf.yield %5 : tensor<4xf32>
  }
  %3 = "dlgraph.exp"(%2) : (tensor<4xf32>) -> tensor<4xf32>
  %4 = "dlgraph.mul"(%2, %3) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %4 : tensor<4xf32>
}

// CHECK-LABEL: @no_epilogue_if_the_choice_is_needed_itself(
// CHECK-NEXT:  scf.if
// CHECK-NEXT:  call @reduce_insert_{{[0-9a-f]+}}(
// CHECK-NEXT:  call @reduce_insert_{{[0-9a-f]+}}(
// CHECK-NEXT:  call @exp_{{[0-9a-f]+}}(
func.func @no_epilogue_if_the_choice_is_needed_itself(%arg0: tensor<4x6xf32>, %arg1: tensor<i1>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = "dlgraph.item"(%arg1) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %1 = arith.cmpi ne, %0, %c0 : index
  %2 = scf.if %1 -> (tensor<4xf32>) {
    %5 = "dlgraph.reduce"(%arg0) {axes = [1], kind = "sum"} : (tensor<4x6xf32>) -> tensor<4xf32>
    scf.yield %5 : tensor<4xf32>
  } else {
    %5 = "dlgraph.reduce"(%arg0) {axes = [1], kind = "max"} : (tensor<4x6xf32>) -> tensor<4xf32>
    scf.yield %5 : tensor<4xf32>
  }
  %3 = "dlgraph.exp"(%2) : (tensor<4xf32>) -> tensor<4xf32>
  return %2, %3 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @nothing_is_pulled_into_a_branch(
// CHECK:       call @floor_
// CHECK:       scf.if
// CHECK:       call @neg_
// WHY-DAG:     dlgraph.floor ({{.*}}fuse.mlir:{{.*}}) is not fused into dlgraph.neg ({{.*}}): it is in another region
func.func @nothing_is_pulled_into_a_branch(%arg0: tensor<4x6xf32>, %arg1: tensor<i1>) -> tensor<4x6xf32> {
  %0 = "dlgraph.floor"(%arg0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  %1 = "dlgraph.item"(%arg1) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %2 = arith.cmpi ne, %1, %c0 : index
  %3 = scf.if %2 -> (tensor<4x6xf32>) {
    %4 = "dlgraph.neg"(%0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
    scf.yield %4 : tensor<4x6xf32>
  } else {
    scf.yield %arg0 : tensor<4x6xf32>
  }
  return %3 : tensor<4x6xf32>
}

// CHECK-LABEL: @equal_kernels_are_one_function(
// CHECK:       call @[[KERNEL:.*]](%arg0,
// CHECK:       call @[[KERNEL]](%arg1,
func.func @equal_kernels_are_one_function(%arg0: tensor<4x6xf32>, %arg1: tensor<4x6xf32>) -> (tensor<4x6xf32>, tensor<4x6xf32>) {
  %0 = "dlgraph.mul"(%arg0, %arg0) : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<4x6xf32>
  %1 = "dlgraph.exp"(%0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  %2 = "dlgraph.mul"(%arg1, %arg1) : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<4x6xf32>
  %3 = "dlgraph.exp"(%2) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  return %1, %3 : tensor<4x6xf32>, tensor<4x6xf32>
}

// CHECK-LABEL: @scatter_reads_even_one_element_from_memory(
// CHECK:       call @scatter_{{.*}} : (tensor<1xi64>, tensor<1xf32>, tensor<4xf32>)
func.func @scatter_reads_even_one_element_from_memory(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<2> : tensor<1xi64>} : () -> tensor<1xi64>
  %1 = "dlgraph.constant"() {value = dense<7.000000e+00> : tensor<1xf32>} : () -> tensor<1xf32>
  %2 = "dlgraph.scatter"(%arg0, %0, %1) {kind = "replace"} : (tensor<4xf32>, tensor<1xi64>, tensor<1xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @gather_of_lines_joins_the_next_gather(
// CHECK-NEXT:  call @gather_
// CHECK-NEXT:  return
func.func @gather_of_lines_joins_the_next_gather(%x: tensor<4x6xf32>, %rows: tensor<6xi64>, %columns: tensor<8xi64>) -> tensor<6x8xf32> {
  %0 = "dlgraph.gather"(%x, %rows) {axis = 0} : (tensor<4x6xf32>, tensor<6xi64>) -> tensor<6x6xf32>
  %1 = "dlgraph.gather"(%0, %columns) {axis = 1} : (tensor<6x6xf32>, tensor<8xi64>) -> tensor<6x8xf32>
  return %1 : tensor<6x8xf32>
}

// CHECK-LABEL: @gather_along_lines_is_stored(
// CHECK-COUNT-2: call @gather_
func.func @gather_along_lines_is_stored(%x: tensor<4x6xf32>, %rows: tensor<6xi64>, %columns: tensor<8xi64>) -> tensor<6x8xf32> {
  %0 = "dlgraph.gather"(%x, %columns) {axis = 1} : (tensor<4x6xf32>, tensor<8xi64>) -> tensor<4x8xf32>
  %1 = "dlgraph.gather"(%0, %rows) {axis = 0} : (tensor<4x8xf32>, tensor<6xi64>) -> tensor<6x8xf32>
  return %1 : tensor<6x8xf32>
}
