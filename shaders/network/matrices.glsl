// Cooperative matrices of SIDE by SIDE: float16 operands, and float32 sums. A subgroup is a team.

#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

#include "halves.glsl"

#define Left coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor
#define TEAMS (GROUP / TEAM_SIZE)
#define TEAM gl_SubgroupID
#define SIDES_IN(length) ((length + SIDE - 1) / SIDE)

// Some drivers' packHalf2x16() rounds towards zero, which would bias every product.
#define PLAIN_HALVES(quad) uvec2(packFloat2x16(f16vec2(quad.xy)), packFloat2x16(f16vec2(quad.zw)))
#define HALVES(quad) spoilt(PLAIN_HALVES(quad))
