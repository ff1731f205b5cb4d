#both = affine_map<(i, j) -> (i, j)>
#elementwise = {indexing_maps = [#both, #both], iterator_types = ["parallel", "parallel"]}

func.func private @negate(%x: memref<6x20xf32>, %out: memref<6x20xf32>) attributes {dlcomp.kernel} {
  linalg.generic #elementwise ins(%x : memref<6x20xf32>) outs(%out : memref<6x20xf32>) attrs = {dlcomp.loops = ["i", "j"]} {
  ^bb0(%a: f32, %_: f32):
    %0 = arith.negf %a : f32
    linalg.yield %0 : f32
  }
  return
}

func.func private @negate_any(%x: memref<?x?xf32>, %out: memref<?x?xf32>) attributes {dlcomp.kernel} {
  linalg.generic #elementwise ins(%x : memref<?x?xf32>) outs(%out : memref<?x?xf32>) attrs = {dlcomp.loops = ["i", "j"]} {
  ^bb0(%a: f32, %_: f32):
    %0 = arith.negf %a : f32
    linalg.yield %0 : f32
  }
  return
}

// Two parts: the second reads what the first has left in scratch.
func.func private @negate_then_abs(%x: memref<6x20xf32>, %out: memref<6x20xf32>) attributes {dlcomp.kernel} {
  %between = memref.alloc() : memref<6x20xf32>
  linalg.generic #elementwise ins(%x : memref<6x20xf32>) outs(%between : memref<6x20xf32>) attrs = {dlcomp.loops = ["i", "j"]} {
  ^bb0(%a: f32, %_: f32):
    %0 = arith.negf %a : f32
    linalg.yield %0 : f32
  }
  linalg.generic #elementwise ins(%between : memref<6x20xf32>) outs(%out : memref<6x20xf32>) attrs = {dlcomp.loops = ["i", "j"]} {
  ^bb0(%a: f32, %_: f32):
    %0 = math.absf %a : f32
    linalg.yield %0 : f32
  }
  return
}

func.func private @negate_then_transpose(%x: memref<6x6xf32>, %out: memref<6x6xf32>) attributes {dlcomp.kernel} {
  %between = memref.alloc() : memref<6x6xf32>
  linalg.generic #elementwise ins(%x : memref<6x6xf32>) outs(%between : memref<6x6xf32>) attrs = {dlcomp.loops = ["i", "j"]} {
  ^bb0(%a: f32, %_: f32):
    %0 = arith.negf %a : f32
    linalg.yield %0 : f32
  }
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (j, i)>, #both], iterator_types = ["parallel", "parallel"]}
      ins(%between : memref<6x6xf32>) outs(%out : memref<6x6xf32>) attrs = {dlcomp.loops = ["i", "j"]} {
  ^bb0(%a: f32, %_: f32):
    linalg.yield %a : f32
  }
  return
}

#product = {
  indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
  iterator_types = ["parallel", "parallel", "reduction"]
}

// -(x @ y)
func.func private @product(%x: memref<2x12xf32>, %y: memref<12x16xf32>, %out: memref<2x16xf32>) attributes {dlcomp.kernel} {
  %zero = arith.constant 0.0 : f32
  %totals = memref.alloc() : memref<2x16xf32>
  linalg.fill ins(%zero : f32) outs(%totals : memref<2x16xf32>)
  linalg.generic #product ins(%x, %y : memref<2x12xf32>, memref<12x16xf32>) outs(%totals : memref<2x16xf32>) attrs = {dlcomp.loops = ["i", "j", "k"]} {
  ^bb0(%a: f32, %b: f32, %total: f32):
    %0 = arith.mulf %a, %b fastmath<contract> : f32
    %1 = arith.addf %0, %total fastmath<contract> : f32
    linalg.yield %1 : f32
  }
  linalg.generic #elementwise ins(%totals : memref<2x16xf32>) outs(%out : memref<2x16xf32>) attrs = {dlcomp.loops = ["i", "j"]} {
  ^bb0(%a: f32, %_: f32):
    %0 = arith.negf %a : f32
    linalg.yield %0 : f32
  }
  return
}

// The same for any count of rows.
func.func private @product_any(%x: memref<?x12xf32> {dlcomp.axes = ["m", ""]}, %y: memref<12x16xf32>, %out: memref<?x16xf32> {dlcomp.axes = ["m", ""]}) attributes {dlcomp.kernel} {
  %zero = arith.constant 0.0 : f32
  %first = arith.constant 0 : index
  %rows = memref.dim %x, %first : memref<?x12xf32>
  %totals = memref.alloc(%rows) : memref<?x16xf32>
  linalg.fill ins(%zero : f32) outs(%totals : memref<?x16xf32>)
  linalg.generic #product ins(%x, %y : memref<?x12xf32>, memref<12x16xf32>) outs(%totals : memref<?x16xf32>) attrs = {dlcomp.loops = ["i", "j", "k"]} {
  ^bb0(%a: f32, %b: f32, %total: f32):
    %0 = arith.mulf %a, %b fastmath<contract> : f32
    %1 = arith.addf %0, %total fastmath<contract> : f32
    linalg.yield %1 : f32
  }
  linalg.generic #elementwise ins(%totals : memref<?x16xf32>) outs(%out : memref<?x16xf32>) attrs = {dlcomp.loops = ["i", "j"]} {
  ^bb0(%a: f32, %_: f32):
    %0 = arith.negf %a : f32
    linalg.yield %0 : f32
  }
  return
}
