//! Prints Hopper's matrix instruction, which names each register of its sums.

use rushlight_autograd::Precision;

use super::source::{Code, emit};

/// Defines `wgmma`, for 64 rows by each width that a template asks for.
pub fn print(code: &mut Code, precision: Precision) {
    let is_bf16 = precision == Precision::Bf16;
    // Neither operand is negated, and only bf16 can be read by columns.
    let (types, flags) = match is_bf16 {
        true => ("k16.f32.bf16.bf16", "1, 1, %0, %0"),
        false => ("k8.f32.tf32.tf32", "1, 1"),
    };
    for count in [16, 32, 64, 128] {
        let list = |item: fn(usize) -> String| (0..count).map(item).collect::<Vec<_>>().join(",");
        let (names, sums) = (list(|e| format!("%{e}")), list(|e| format!("\"+f\"(sums.at[{e}])")));
        let [a, b, adds, by_columns] = std::array::from_fn(|index| format!("%{}", count + index));
        let (width, flags) = (2 * count, flags.replace("%0", &by_columns));
        emit!(code, "template <bool BY_COLUMNS>");
        emit!(code, "INLINE void wgmma(Floats<{count}>& sums, u64 a, u64 b, u32 adds) {{");
        emit!(code, r#"asm volatile("{{ .reg .pred adds; setp.ne.u32 adds, {adds}, 0;""#);
        emit!(code, r#"  "wgmma.mma_async.sync.aligned.m64n{width}{types} ""#);
        emit!(code, r#"  "{{{names}}}, {a}, {b}, adds, {flags}; }}""#);
        emit!(code, r#"  : {sums} : "l"(a), "l"(b), "r"(adds), "n"(u32(BY_COLUMNS)));"#);
        emit!(code, "}}");
    }
}
