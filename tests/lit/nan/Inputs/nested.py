"""Prints a module that makes a NaN within N branches."""

import sys

depth = int(sys.argv[1])
print("b0 { ROOT guilty = f32[] log(f32[] parameter(0)) }")
for i in range(1, depth + 1):
    print(f"""b{i} {{
      x{i} = f32[] parameter(0)
      ROOT c{i} = f32[] conditional(s32[] constant(0), x{i}), branch_computations={{b{i - 1}}}
    }}""")
print(f"ENTRY main {{ ROOT result = f32[] call(f32[] constant(-1)), to_apply=b{depth} }}")
