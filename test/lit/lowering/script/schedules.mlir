// RUN: dlcomp-opt %s --apply-schedules=target=x86-64-v3 --split-input-file | filecheck %s

// CHECK-LABEL: @sums_stay_in_registers
// CHECK:       scf.forall
// CHECK:         %[[START:.*]] = vector.load {{.*}} vector<8xf32>
// CHECK:         %[[TOTAL:.*]] = scf.for {{.*}} iter_args({{.*}} = %[[START]])
// CHECK-NOT:       vector.store
// CHECK:           scf.yield
// CHECK:         vector.store %[[TOTAL]]
func.func @sums_stay_in_registers(%a: memref<50x16xf32>, %c: memref<16xf32>) attributes {dlcomp.script, dlcomp.schedule = [[
  {do = "split", loop = "j", factor = 8, inner = "lane"}, {do = "reorder", loops = ["j", "k"]},
  {do = "vectorize", loop = "lane", lanes = 8}, {do = "parallel", loops = ["j"]}
]]} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c50 = arith.constant 50 : index
  scf.for %k = %c0 to %c50 step %c1 {
    scf.for %j = %c0 to %c16 step %c1 {
      %old = memref.load %c[%j] : memref<16xf32>
      %x = memref.load %a[%k, %j] : memref<50x16xf32>
      %new = arith.addf %old, %x : f32
      memref.store %new, %c[%j] : memref<16xf32>
    } {dlcomp.loop = "j"}
  } {dlcomp.loop = "k"}
  return
}

// -----

// CHECK-LABEL: @no_schedule
// CHECK:       {dlcomp.loop = "i"}
func.func @no_schedule(%n: index, %c: memref<?xindex>) attributes {dlcomp.script} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    memref.store %i, %c[%i] : memref<?xindex>
  } {dlcomp.loop = "i"}
  return
}
