// Each process has other addresses, and here another seed for hashing strings.
// RUN: env PYTHONHASHSEED=1 dlcomp-opt %s --to=llvm --mlir-print-debuginfo -o %t.1.mlir
// RUN: env PYTHONHASHSEED=2 dlcomp-opt %s --to=llvm --mlir-print-debuginfo -o %t.2.mlir
// RUN: cmp %t.1.mlir %t.2.mlir
// RUN: filecheck %s < %t.1.mlir

// CHECK:       llvm.func @dlcomp_main
func.func @main(%arg0: tensor<?x8xf32> {dlcomp.axes = ["n", ""]}, %arg1: tensor<?x20xf32> {dlcomp.axes = ["m", ""]}) -> (tensor<?x20xf32>, tensor<?x8xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x20xf32>} : () -> tensor<8x20xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<?x8xf32>, tensor<8x20xf32>) -> tensor<?x20xf32>
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?x8xf32>
  %c1 = arith.constant 1 : index
  %2 = arith.cmpi eq, %dim, %c1 : index
  %dim_0 = tensor.dim %arg1, %c0 : tensor<?x20xf32>
  %3 = arith.select %2, %dim_0, %dim : index
  %4 = arith.cmpi eq, %3, %dim : index
  %5 = arith.select %4, %c1, %c0 : index
  %6 = arith.cmpi eq, %dim, %c1 : index
  %7 = arith.select %6, %c1, %c0 : index
  %8 = arith.maxsi %5, %7 : index
  "dlgraph.check"(%8, %dim, %3) {conditions = ["?"], message = "cannot broadcast an axis of size {} to size {}", values = ["?", "?"]} : (index, index, index) -> ()
  %c0_1 = arith.constant 0 : index
  %dim_2 = tensor.dim %arg0, %c0_1 : tensor<?x8xf32>
  %c1_3 = arith.constant 1 : index
  %9 = arith.cmpi eq, %dim_2, %c1_3 : index
  %dim_4 = tensor.dim %arg1, %c0_1 : tensor<?x20xf32>
  %10 = arith.select %9, %dim_4, %dim_2 : index
  %11 = "dlgraph.broadcast"(%1, %10) {shape = ["?", 20]} : (tensor<?x20xf32>, index) -> tensor<?x20xf32>
  %c0_5 = arith.constant 0 : index
  %dim_6 = tensor.dim %arg0, %c0_5 : tensor<?x8xf32>
  %c1_7 = arith.constant 1 : index
  %12 = arith.cmpi eq, %dim_6, %c1_7 : index
  %dim_8 = tensor.dim %arg1, %c0_5 : tensor<?x20xf32>
  %13 = arith.select %12, %dim_8, %dim_6 : index
  %14 = arith.cmpi eq, %13, %dim_8 : index
  %15 = arith.select %14, %c1_7, %c0_5 : index
  %16 = arith.cmpi eq, %dim_8, %c1_7 : index
  %17 = arith.select %16, %c1_7, %c0_5 : index
  %18 = arith.maxsi %15, %17 : index
  "dlgraph.check"(%18, %dim_8, %13) {conditions = ["?"], message = "cannot broadcast an axis of size {} to size {}", values = ["?", "?"]} : (index, index, index) -> ()
  %c0_9 = arith.constant 0 : index
  %dim_10 = tensor.dim %arg0, %c0_9 : tensor<?x8xf32>
  %c1_11 = arith.constant 1 : index
  %19 = arith.cmpi eq, %dim_10, %c1_11 : index
  %dim_12 = tensor.dim %arg1, %c0_9 : tensor<?x20xf32>
  %20 = arith.select %19, %dim_12, %dim_10 : index
  %21 = "dlgraph.broadcast"(%arg1, %20) {shape = ["?", 20]} : (tensor<?x20xf32>, index) -> tensor<?x20xf32>
  %22 = "dlgraph.add"(%11, %21) : (tensor<?x20xf32>, tensor<?x20xf32>) -> tensor<?x20xf32>
  %23 = "dlgraph.softmax"(%22) {axis = 1} : (tensor<?x20xf32>) -> tensor<?x20xf32>
  %24 = "dlgraph.tanh"(%arg0) : (tensor<?x8xf32>) -> tensor<?x8xf32>
  %concat = tensor.concat dim(0) %arg0, %24 : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  return %23, %concat : tensor<?x20xf32>, tensor<?x8xf32>
}
