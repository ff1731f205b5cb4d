// RUN: dlcomp-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: tensor<2x3xf32>, %y: tensor<2x3xi32>) {
  // expected-error @+1 {{one element type, not float32 and int32}}
  %0 = "dlgraph.add"(%x, %y) : (tensor<2x3xf32>, tensor<2x3xi32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>, %y: tensor<2x1xf32>) {
  // expected-error @+1 {{sizes 3 and 1 must be equal}}
  %0 = "dlgraph.add"(%x, %y) : (tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{operands}}
  %0 = "dlgraph.add"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{the result must be float32[2, 3], not None}}
  "dlgraph.neg"(%x) : (tensor<2x3xf32>) -> ()
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{an attribute or the result is malformed}}
  %0 = "dlgraph.cast"(%x) : (tensor<2x3xf32>) -> f32
  return
}

// -----
func.func @main(%x: tensor<*xf32>) {
  // expected-error @+1 {{expected base type 'builtin.tensor'}}
  %0 = "dlgraph.neg"(%x) : (tensor<*xf32>) -> tensor<*xf32>
  return
}

// -----
func.func @main(%x: tensor<2xi7>) {
  // expected-error @+1 {{tensors of i7 are not supported}}
  %0 = "dlgraph.neg"(%x) : (tensor<2xi7>) -> tensor<2xi7>
  return
}

// -----
func.func @main(%x: tensor<2xf32, 1>) {
  // expected-error @+1 {{the result must be}}
  %0 = "dlgraph.neg"(%x) : (tensor<2xf32, 1>) -> tensor<3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{unregistered operation}}
  %0 = "dlgraph.nothing"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{"perm" is expected}}
  %0 = "dlgraph.transpose"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{perm must name each axis once}}
  %0 = "dlgraph.transpose"(%x) {perm = [0, 0]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{malformed}}
  %0 = "dlgraph.transpose"(%x) {perm = ["a", 1.0]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{malformed}}
  %0 = "dlgraph.softmax"(%x) {axis = 99999999999999999999999 : i128} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{malformed}}
  %0 = "dlgraph.reshape"(%x) {shape = [99999999999999999999999 : i128]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot reshape [2, 3] to [7]}}
  %0 = "dlgraph.reshape"(%x) {shape = [7]} : (tensor<2x3xf32>) -> tensor<7xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{1 sizes are "?", but 0 are operands}}
  %0 = "dlgraph.reshape"(%x) {shape = ["?"]} : (tensor<2x3xf32>) -> tensor<?xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>, %n: index) {
  // expected-error @+1 {{0 sizes are "?", but 1 are operands}}
  %0 = "dlgraph.reshape"(%x, %n) {shape = [6]} : (tensor<2x3xf32>, index) -> tensor<6xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{negative size}}
  %0 = "dlgraph.broadcast"(%x) {shape = [-1, 2, 3]} : (tensor<2x3xf32>) -> tensor<?x2x3xf32>
  return
}

// -----
func.func @main() {
  // expected-error @+1 {{is too large}}
  %0 = "dlgraph.iota"() {shape = [4000000000, 4000000000], axis = 0} : () -> tensor<?x?xi64>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{index 3 is outside an axis of size 3}}
  %0 = "dlgraph.slice"(%x) {starts = [0, 1], steps = [1, 1], shape = [2, 3]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{not 'mean'}}
  %0 = "dlgraph.reduce"(%x) {kind = "mean", axes = [0]} : (tensor<2x3xf32>) -> tensor<3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{malformed}}
  %0 = "dlgraph.reduce"(%x) {kind = "\FF", axes = [0]} : (tensor<2x3xf32>) -> tensor<3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{each axis needs one letter}}
  %0 = "dlgraph.contract"(%x, %x) {equation = "ab,bc"} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{do not divide into 0 groups}}
  %0 = "dlgraph.conv"(%x, %x) {strides = [], dilations = [], groups = 0} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{must be positive}}
  %0 = "dlgraph.window"(%x) {kind = "max", window = [1, 1], strides = [0, 1], dilations = [1, 1]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main() {
  // expected-error @+1 {{malformed}}
  %0 = "dlgraph.constant"() {value = dense<1.0> : tensor<2xbf16>} : () -> tensor<2xbf16>
  return
}

// -----
func.func @main() {
  // expected-error @+1 {{malformed}}
  %0 = "dlgraph.constant"() {value = dense<1.0> : vector<2xf32>} : () -> tensor<2xf32>
  return
}

// -----
func.func @main() {
  // expected-error @+1 {{malformed}}
  %0 = "dlgraph.constant"() {value = dense<1.0> : tensor<1000000000000000xf32>} : () -> tensor<?xf32>
  return
}

// -----
func.func @main() {
  // expected-error @+1 {{the shape must be static}}
  %0 = "dlgraph.weight"() {key = "k"} : () -> tensor<?xf32>
  return
}

// -----
func.func @main() {
  // expected-error @+1 {{each value needs}}
  "dlgraph.check"() {conditions = [1], message = "{}", values = []} : () -> ()
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>, %out: tensor<?x3xf32>) {
  // expected-error @+1 {{the destination must have the result's type}}
  %0 = "dltensor.neg"(%x, %out) : (tensor<2x3xf32>, tensor<?x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>, %out: tensor<3x2xf32>) {
  // expected-error @+1 {{the result must be float32[2, 3]}}
  %0 = "dltensor.transpose"(%out, %x) {perm = [1, 0]} : (tensor<3x2xf32>, tensor<2x3xf32>) -> tensor<3x2xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>, %n: index) {
  // expected-error @+1 {{expected base type 'builtin.tensor' but got 'builtin.index'}}
  %0 = "dltensor.reshape"(%x, %n, %x) {shape = ["?", 3]} : (tensor<2x3xf32>, index, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{block must be positive}}
  %0 = "dltensor.pack"(%x, %x) {order = [0, 1], axis = 0, block = 0} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{the input does not fit}}
  %0 = "dltensor.insert"(%x, %x) {starts = [1, 0]} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
// expected-error @+1 {{must be inside a function}}
%0 = "dlgraph.neg"(%0) : (tensor<?xf32>) -> tensor<?xf32>

// -----
func.func @cycle() {
  return
^unreachable:
  // expected-error @+1 {{its operands must be defined above it}}
  %0 = "dlgraph.neg"(%0) : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----
// expected-error @+1 {{dlcomp.axes must list 1 strings}}
func.func @main(%x: tensor<?xf32> {dlcomp.axes = ["a", "b"]}) {
  return
}

// -----
// expected-error @+1 {{version 99, newer than 1}}
module attributes {dlgraph.version = 99} {}
