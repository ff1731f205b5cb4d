// RUN: dlcomp-opt %s --return-on-assert | filecheck %s

// CHECK-LABEL: @checked
// CHECK-NEXT:  cf.cond_br %arg0, ^bb1, ^bb2
// CHECK-NEXT:  ^bb1
// CHECK-NEXT:  memref.store
// CHECK-NEXT:  return
// CHECK-NEXT:  ^bb2
// CHECK-NEXT:  return
func.func @checked(%fine: i1, %x: f32, %to: memref<f32>) {
  cf.assert %fine, "no"
  memref.store %x, %to[] : memref<f32>
  return
}

// CHECK-LABEL: @unchecked
// CHECK-NEXT:  return
// CHECK-NEXT:  }
func.func @unchecked() {
  return
}
