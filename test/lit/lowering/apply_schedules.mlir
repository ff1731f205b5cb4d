// RUN: dlcomp-opt %s --load-pass-plugin=%S/Inputs/kernels.py --fill-in-kernels --apply-schedules=target=x86-64-v4 | filecheck %s
// RUN: dlcomp-opt %s --load-pass-plugin=%S/Inputs/kernels.py --fill-in-kernels --apply-schedules=target=x86-64-v3 | filecheck %s --check-prefix=AVX2

// CHECK-LABEL: @no_steps_give_plain_loops(
// CHECK-NOT:   dlcomp.schedule
// CHECK:       scf.for {{.*}} to %c6{{(_[0-9]+)?}} step
// CHECK:       scf.for {{.*}} to %c20{{(_[0-9]+)?}} step
// CHECK-NOT:   {{linalg|vector}}
// CHECK:       return
func.func private @no_steps_give_plain_loops() attributes {like = @negate, dlcomp.schedule =
  [[]]}

// CHECK-LABEL: @split(
// CHECK:       scf.for {{.*}} to %c6{{(_[0-9]+)?}} step
// CHECK:       scf.for {{.*}} to %c4{{(_[0-9]+)?}} step
// CHECK:       scf.for {{.*}} to %c5{{(_[0-9]+)?}} step
func.func private @split() attributes {like = @negate, dlcomp.schedule =
  [[{do = "split", loop = "j", factor = 5, inner = "inner"}]]}

// CHECK-LABEL: @split_leaves_a_short_last_block(
// CHECK:       scf.for {{.*}} to %c3{{(_[0-9]+)?}} step
// CHECK:       %[[COUNT:.*]] = arith.minsi
// CHECK:       scf.for {{.*}} to %[[COUNT]] step
func.func private @split_leaves_a_short_last_block() attributes {like = @negate, dlcomp.schedule =
  [[{do = "split", loop = "j", factor = 8, inner = "inner"}]]}

// CHECK-LABEL: @fuse_needs_no_division_for_adjacent_rows(
// CHECK:       scf.for {{.*}} to %c120{{(_[0-9]+)?}} step
// CHECK-NOT:   {{scf.for|arith.div}}
// CHECK:       return
func.func private @fuse_needs_no_division_for_adjacent_rows() attributes {like = @negate, dlcomp.schedule =
  [[{do = "fuse", loop = "i", inner = "j"}]]}

// CHECK-LABEL: @reorder(
// CHECK:       scf.for {{.*}} to %c20{{(_[0-9]+)?}} step
// CHECK:       scf.for {{.*}} to %c6{{(_[0-9]+)?}} step
func.func private @reorder() attributes {like = @negate, dlcomp.schedule =
  [[{do = "reorder", loops = ["j", "i"]}]]}

// CHECK-LABEL: @parallel(
// CHECK:       scf.forall (%{{.*}}) in (6)
// CHECK:       scf.for {{.*}} to %c20{{(_[0-9]+)?}} step
func.func private @parallel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "parallel", loops = ["i"]}]]}

// CHECK-LABEL: @parallel_grid_skips_what_overhangs(
// CHECK:       scf.forall (%{{.*}}) in (2, 4)
// CHECK:       scf.if
func.func private @parallel_grid_skips_what_overhangs() attributes {like = @negate, dlcomp.schedule =
  [[{do = "split", loop = "i", factor = 4, inner = "inner"}, {do = "parallel", loops = ["i", "inner"]}]]}

// CHECK-LABEL: @unroll(
// CHECK:       scf.for {{.*}} to %c20{{(_[0-9]+)?}} step
// CHECK-NOT:   scf.for
// CHECK-COUNT-6: memref.store
// CHECK-NOT:   memref.store
// CHECK:       return
func.func private @unroll() attributes {like = @negate, dlcomp.schedule =
  [[{do = "reorder", loops = ["j", "i"]}, {do = "unroll", loop = "i"}]]}

// CHECK-LABEL: @vectorize(
// CHECK-NOT:   masked
// CHECK-COUNT-5: vector.store {{.*}} vector<4xf32>
// CHECK-NOT:   store
// CHECK:       return
func.func private @vectorize() attributes {like = @negate, dlcomp.schedule =
  [[{do = "vectorize", loop = "j", lanes = 4}]]}

// CHECK-LABEL: @spare_lanes_are_masked(
// CHECK:       vector.store
// CHECK:       vector.create_mask %c4
// CHECK:       vector.maskedload
// CHECK:       vector.maskedstore
// AVX2-LABEL:  @spare_lanes_are_masked(
// AVX2:        vector.store {{.*}} vector<16xf32>
// AVX2-NOT:    vector.maskedstore
// AVX2:        vector.store {{.*}} vector<4xf32>
// AVX2-LABEL:  @dynamic_extent_has_a_full_and_a_masked_case(
// AVX2:        vector.maskedstore
func.func private @spare_lanes_are_masked() attributes {like = @negate, dlcomp.schedule =
  [[{do = "vectorize", loop = "j", lanes = 16}]]}

// CHECK-LABEL: @lanes_that_are_apart_are_gathered(
// CHECK:       vector.gather
// CHECK:       vector.scatter
func.func private @lanes_that_are_apart_are_gathered() attributes {like = @negate, dlcomp.schedule =
  [[{do = "reorder", loops = ["j", "i"]}, {do = "vectorize", loop = "i", lanes = 8}]]}

// CHECK-LABEL: @dynamic_extent_has_a_full_and_a_masked_case(
// CHECK:       scf.if
// CHECK:       vector.store
// CHECK:       else
// CHECK:       vector.maskedstore
func.func private @dynamic_extent_has_a_full_and_a_masked_case() attributes {like = @negate_any, dlcomp.schedule =
  [[{do = "split", loop = "j", factor = 8, inner = "lanes"}, {do = "vectorize", loop = "lanes", lanes = 8}]]}

// CHECK-LABEL: @lanes_along_a_sum_are_added_up_after_it(
// CHECK:       scf.for {{.*}} -> (vector<4xf32>)
// CHECK:       scf.yield
// CHECK:       vector.reduction <add>
func.func private @lanes_along_a_sum_are_added_up_after_it() attributes {like = @product, dlcomp.schedule =
  [[{do = "split", loop = "k", factor = 4, inner = "lanes"}, {do = "vectorize", loop = "lanes", lanes = 4}]]}

// CHECK-LABEL: @tile_stays_in_registers_through_the_epilogue(
// CHECK-NOT:   memref.alloc
// CHECK:       %[[TOTALS:.*]]:4 = scf.for
// CHECK-NOT:   store
// CHECK:       scf.yield
// CHECK:       arith.negf %[[TOTALS]]#0
// CHECK-COUNT-4: vector.store
func.func private @tile_stays_in_registers_through_the_epilogue() attributes {like = @product, dlcomp.schedule =
  [[{do = "tensorize", rows = ["i"], columns = "j", lanes = 8}]]}

// CHECK-LABEL: @tile_shares_its_loads(
// CHECK-COUNT-2: vector.load
// CHECK-NOT:   vector.load
// CHECK:       return
func.func private @tile_shares_its_loads() attributes {like = @product, dlcomp.schedule =
  [[{do = "tensorize", rows = ["i"], columns = "j", lanes = 8}]]}

// CHECK-LABEL: @spill(
// CHECK:       memref.alloc(%c128) {dlcomp.scratch}
// CHECK:       scf.for {{.*}} to %c3{{(_[0-9]+)?}} step
// CHECK:       scf.for {{.*}} to %c2{{(_[0-9]+)?}} step
// CHECK:       scf.for {{.*}} to %c4{{(_[0-9]+)?}} step
// CHECK:       scf.if
// CHECK:       arith.negf
// CHECK:       else
// CHECK:       vector.store
func.func private @spill() attributes {like = @product, dlcomp.schedule =
  [[{do = "split", loop = "k", factor = 4, inner = "block"}, {do = "spill", loop = "k"}, {do = "vectorize", loop = "j", lanes = 16}]]}

// The short tile has four rows, and a test before each but the first.
// CHECK-LABEL:   @dynamic_rows_have_a_whole_tile_and_a_short_one(
// CHECK-COUNT-5: vector.fma
// CHECK:         vector.fma
// CHECK:         llvm.intr.expect
// CHECK-COUNT-3: vector.fma
// CHECK-NOT:     vector.fma
// CHECK:         return
func.func private @dynamic_rows_have_a_whole_tile_and_a_short_one() attributes {like = @product_any, dlcomp.schedule =
  [[{do = "balance", loop = "i", factor = 5, inner = "rows"}, {do = "tensorize", rows = ["rows"], columns = "j", lanes = 16}]]}

// CHECK-LABEL: @prefetch(
// CHECK:       memref.prefetch
func.func private @prefetch() attributes {like = @product, dlcomp.schedule =
  [[{do = "vectorize", loop = "j", lanes = 16}, {do = "prefetch", argument = 0, loop = "i"}]]}

// CHECK-LABEL: @no_prefetch_unless_asked(
// CHECK-NOT:   memref.prefetch
// CHECK:       return
func.func private @no_prefetch_unless_asked() attributes {like = @product, dlcomp.schedule =
  [[{do = "vectorize", loop = "j", lanes = 16}]]}

// CHECK-LABEL: @parts_share_scratch_for_all_rows(
// CHECK:       memref.alloc(%c512) {dlcomp.scratch}
// CHECK:       arith.negf
// CHECK:       math.absf
func.func private @parts_share_scratch_for_all_rows() attributes {like = @negate_then_abs, dlcomp.schedule =
  [[], []]}

// CHECK-LABEL: @band_needs_scratch_for_its_own_rows(
// CHECK:       scf.forall (%{{.*}}) in (3)
// CHECK:       memref.alloc(%c192) {dlcomp.scratch}
// CHECK:       arith.negf
// CHECK-NOT:   scf.forall
// CHECK:       math.absf
func.func private @band_needs_scratch_for_its_own_rows() attributes {like = @negate_then_abs, dlcomp.schedule =
  [[{do = "band", loops = ["i"], rows = 2}], [{do = "band", loops = ["i"], rows = 2}]]}

// CHECK-LABEL: @kernel_without_a_schedule_is_left_alone(
// CHECK-NEXT:  linalg.generic
func.func private @kernel_without_a_schedule_is_left_alone() attributes {like = @negate}

// CHECK-LABEL: @pack_fills_scratch_before_the_tile(
// CHECK:       memref.alloc(%c768) {dlcomp.scratch}
// CHECK:       vector.store
// CHECK:       scf.for {{.*}} -> (vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>)
func.func private @pack_fills_scratch_before_the_tile() attributes {like = @product, dlcomp.schedule =
  [[{do = "tensorize", rows = ["i"], columns = "j", lanes = 8}, {do = "pack"}]]}
