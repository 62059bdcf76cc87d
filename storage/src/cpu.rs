//! Lets the few hottest loops use newer instructions where the processor has them, chosen at run time.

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
