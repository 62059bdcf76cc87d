//! What the few hottest loops need of the processor: newer instructions, chosen at run time, and prefetching.

/// Compiles a free function again for x86-64 processors with AVX2, and with AVX-512. Whatever it calls must
/// be inlined to benefit.
macro_rules! for_each_cpu {
    ($function:item) => {
        #[multiversion::multiversion(targets(
            "x86_64+avx2+bmi1+bmi2+lzcnt+popcnt+avx512f+avx512bw+avx512cd+avx512dq+avx512vl",
            "x86_64+avx2+bmi1+bmi2+lzcnt+popcnt",
        ))]
        $function
    };
}

pub(crate) use for_each_cpu;

/// Asks for memory that will soon be read, without waiting for it, so that several misses overlap.
#[inline]
pub fn prefetch<T>(memory: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(memory)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it neither reads nor faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(memory.as_ptr().cast::<i8>().wrapping_add(offset)) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = memory;
}
