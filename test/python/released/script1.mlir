module attributes {dlgraph.version = 1 : i64} {
  func.func private @outer_fa4224e08c3a.call(tensor<?x?xf32>, tensor<?xf32>, tensor<?xf32>, tensor<i64>, tensor<i64>, tensor<i64>) -> (tensor<?x?xf32>, tensor<i64>, tensor<i64>, tensor<i64>) attributes {dlcomp.script}
  func.func private @outer_fa4224e08c3a(%arg0: memref<?x?xf32> {dlcomp.axes = ["m", "n"], dlcomp.name = "c"}, %arg1: memref<?xf32> {dlcomp.axes = ["l"], dlcomp.name = "a"}, %arg2: memref<?xf32> {dlcomp.axes = ["n"], dlcomp.name = "b"}, %arg3: memref<i64> {dlcomp.name = "fault.site"}, %arg4: memref<i64> {dlcomp.name = "fault.value"}, %arg5: memref<i64> {dlcomp.name = "fault.limit"}) attributes {dlcomp.schedule = [[{do = "split", factor = 2 : i64, inner = "i_inner", loop = "i"}, {do = "split", factor = 4 : i64, inner = "j_inner", loop = "j"}, {do = "reorder", loops = ["i", "j", "i_inner", "j_inner"]}, {buffer = "b", do = "cacheread", loop = "", name = "b_cache"}, {buffer = "c", do = "cachewrite", loop = "j", name = "c_cache"}, {buffer = "a", distance = 1 : i64, do = "fetch", loop = "i"}, {do = "parallel", loops = ["i"]}, {do = "vectorize", lanes = 0 : i64, loop = "c_cache_out_1"}, {do = "substitute", intrinsic = "by_rows", loop = "i_inner"}]], dlcomp.script} {
    builtin.module attributes {dlcomp.name = "by_rows"} {
      func.func private @behaviour(%arg6: memref<2x4xf32> {dlcomp.name = "c"}, %arg7: memref<2xf32> {dlcomp.name = "a"}, %arg8: memref<4xf32> {dlcomp.name = "b"}) attributes {dlcomp.script} {
        %c0_0 = arith.constant 0 : index
        %c2 = arith.constant 2 : index
        %c1_1 = arith.constant 1 : index
        scf.for %arg9 = %c0_0 to %c2 step %c1_1 {
          %c4 = arith.constant 4 : index
          scf.for %arg10 = %c0_0 to %c4 step %c1_1 {
            %0 = memref.load %arg7[%arg9] : memref<2xf32>
            %1 = memref.load %arg8[%arg10] : memref<4xf32>
            %2 = arith.mulf %0, %1 fastmath<contract> : f32
            %3 = memref.load %arg6[%arg9, %arg10] : memref<2x4xf32>
            %4 = arith.addf %3, %2 fastmath<contract> : f32
            memref.store %4, %arg6[%arg9, %arg10] : memref<2x4xf32>
          } {dlcomp.loop = "j"}
        } {dlcomp.loop = "i"}
        return
      }
      func.func private @lowering(%arg6: memref<2x4xf32, strided<[?, 1], offset: ?>>, %arg7: memref<2xf32, strided<[1], offset: ?>>, %arg8: memref<4xf32, strided<[1], offset: ?>>) {
        %c0_0 = arith.constant 0 : index
        %c1_1 = arith.constant 1 : index
        %0 = memref.load %arg7[%c0_0] : memref<2xf32, strided<[1], offset: ?>>
        %1 = vector.broadcast %0 : f32 to vector<4xf32>
        %2 = vector.load %arg8[%c0_0] : memref<4xf32, strided<[1], offset: ?>>, vector<4xf32>
        %3 = vector.load %arg6[%c0_0, %c0_0] : memref<2x4xf32, strided<[?, 1], offset: ?>>, vector<4xf32>
        %4 = vector.fma %1, %2, %3 : vector<4xf32>
        vector.store %4, %arg6[%c0_0, %c0_0] : memref<2x4xf32, strided<[?, 1], offset: ?>>, vector<4xf32>
        %5 = memref.load %arg7[%c1_1] : memref<2xf32, strided<[1], offset: ?>>
        %6 = vector.broadcast %5 : f32 to vector<4xf32>
        %7 = vector.load %arg8[%c0_0] : memref<4xf32, strided<[1], offset: ?>>, vector<4xf32>
        %8 = vector.load %arg6[%c1_1, %c0_0] : memref<2x4xf32, strided<[?, 1], offset: ?>>, vector<4xf32>
        %9 = vector.fma %6, %7, %8 : vector<4xf32>
        vector.store %9, %arg6[%c1_1, %c0_0] : memref<2x4xf32, strided<[?, 1], offset: ?>>, vector<4xf32>
        return
      }
    }
    %c0_i64 = arith.constant 0 : i64
    memref.store %c0_i64, %arg3[] : memref<i64>
    %c0 = arith.constant 0 : index
    %dim = memref.dim %arg0, %c0 : memref<?x?xf32>
    %c1 = arith.constant 1 : index
    scf.for %arg6 = %c0 to %dim step %c1 {
      %dim_0 = memref.dim %arg0, %c1 : memref<?x?xf32>
      scf.for %arg7 = %c0 to %dim_0 step %c1 {
        %dim_1 = memref.dim %arg1, %c0 : memref<?xf32>
        %c-1 = arith.constant -1 : index
        %0 = arith.addi %dim_1, %c-1 : index
        %1 = arith.cmpi sle, %arg6, %0 : index
        %2 = scf.if %1 -> (f32) {
          %7 = memref.load %arg1[%arg6] : memref<?xf32>
          scf.yield %7 : f32
        } else {
          %c0_2 = arith.constant 0 : index
          %dim_3 = memref.dim %arg1, %c0_2 : memref<?xf32>
          "dlgraph.report"(%arg6, %dim_3) {site = 1 : i64, values = ["?", "?"]} : (index, index) -> ()
          %cst = arith.constant 0.000000e+00 : f32
          scf.yield %cst : f32
        }
        %3 = memref.load %arg2[%arg7] : memref<?xf32>
        %4 = arith.mulf %2, %3 fastmath<contract> : f32
        %5 = memref.load %arg0[%arg6, %arg7] : memref<?x?xf32>
        %6 = arith.addf %5, %4 fastmath<contract> : f32
        memref.store %6, %arg0[%arg6, %arg7] : memref<?x?xf32>
      } {dlcomp.loop = "j"}
    } {dlcomp.loop = "i"}
    return
  }
  func.func @main(%arg0: tensor<?x?xf32> {dlcomp.axes = ["m", "n"], dlcomp.name = "c"}, %arg1: tensor<?xf32> {dlcomp.axes = ["l"], dlcomp.name = "a"}, %arg2: tensor<?xf32> {dlcomp.axes = ["n"], dlcomp.name = "b"}) -> tensor<?x?xf32> {
    %0 = "dltensor.empty"() {shape = []} : () -> tensor<i64>
    %1 = "dltensor.empty"() {shape = []} : () -> tensor<i64>
    %2 = "dltensor.empty"() {shape = []} : () -> tensor<i64>
    %3:4 = call @outer_fa4224e08c3a.call(%arg0, %arg1, %arg2, %0, %1, %2) {dlcomp.script = @outer_fa4224e08c3a, dlcomp.written = array<i64: 0, 3, 4, 5>} : (tensor<?x?xf32>, tensor<?xf32>, tensor<?xf32>, tensor<i64>, tensor<i64>, tensor<i64>) -> (tensor<?x?xf32>, tensor<i64>, tensor<i64>, tensor<i64>)
    %4 = "dlgraph.item"(%3#1) : (tensor<i64>) -> index
    %5 = "dlgraph.item"(%3#2) : (tensor<i64>) -> index
    %6 = "dlgraph.item"(%3#3) : (tensor<i64>) -> index
    %c3 = arith.constant 3 : index
    %7 = arith.cmpi eq, %4, %c3 : index
    %c1 = arith.constant 1 : index
    %c0 = arith.constant 0 : index
    %8 = arith.select %7, %c1, %c0 : index
    %c-1 = arith.constant -1 : index
    %9 = arith.muli %8, %c-1 : index
    %10 = arith.addi %9, %c1 : index
    "dlgraph.check"(%10, %5, %6) {conditions = ["?"], message = "index {} is out of range for an axis of size {}", values = ["?", "?"]} : (index, index, index) -> ()
    return %3#0 : tensor<?x?xf32>
  }
}
