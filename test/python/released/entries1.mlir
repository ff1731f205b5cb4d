module attributes {dlgraph.version = 1 : i64} {
  func.func @main(%x: tensor<3xf32> {dlcomp.name = "x"}) -> tensor<3xf32> {
    %w = "dlgraph.constant"() {value = dense<[1.0, 2.0, 3.0]> : tensor<3xf32>} : () -> tensor<3xf32>
    %y = "dlgraph.mul"(%x, %w) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
    return %y : tensor<3xf32>
  }
  func.func @accumulate(%total: tensor<3xf32> {dlcomp.name = "total", dlcomp.state = 0}) -> tensor<3xf32> {
    %w = "dlgraph.constant"() {value = dense<[1.0, 2.0, 3.0]> : tensor<3xf32>} : () -> tensor<3xf32>
    %next = "dlgraph.add"(%total, %w) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
    return %next : tensor<3xf32>
  }
}
