#split = #spmd.sharding<@mesh, [{"x"}]>
#rows = #spmd.sharding<@mesh, [{"x"}, {}]>
#columns = #spmd.sharding<@mesh, [{}, {"x"}]>
#blocks = #spmd.sharding<@mesh, [{"y"}, {"x"}]>
#ij = affine_map<(i, j) -> (i, j)>
#i = affine_map<(i, j) -> (i)>
#elementwise = {indexing_maps = [#ij, #ij], iterator_types = ["parallel", "parallel"]}
#per_row = {indexing_maps = [#ij, #i], iterator_types = ["parallel", "reduction"]}
spmd.mesh @mesh = <["x"=4, "y"=2]>
