// Stands in for Thrust's header, which needs the host's streams. libcu++'s complex has the same layout and members.
#pragma once
#include <cuda/std/complex>
#include <cuda/std/type_traits>

namespace thrust {
using cuda::std::complex;
using cuda::std::abs; using cuda::std::arg; using cuda::std::norm; using cuda::std::conj; using cuda::std::polar;
using cuda::std::proj; using cuda::std::exp; using cuda::std::log; using cuda::std::log10; using cuda::std::pow;
using cuda::std::sqrt; using cuda::std::cos; using cuda::std::sin; using cuda::std::tan; using cuda::std::cosh;
using cuda::std::sinh; using cuda::std::tanh; using cuda::std::acos; using cuda::std::asin; using cuda::std::atan;
using cuda::std::acosh; using cuda::std::asinh; using cuda::std::atanh;

template <class A, class B>
using __mixed = typename cuda::std::enable_if<
    cuda::std::is_arithmetic<B>::value && !cuda::std::is_same<A, B>::value,
    complex<typename cuda::std::common_type<A, B>::type>>::type;
}

// Unlike the standard's, Thrust's operators take operands of different precisions.
#define __CUDAKIT_MIXED(OP)                                                                                    \
  template <class A, class B, class C = thrust::__mixed<A, B>>                                                 \
  __device__ C operator OP(const thrust::complex<A>& a, const thrust::complex<B>& b) { return C(a) OP C(b); }  \
  template <class A, class B, class C = thrust::__mixed<A, B>>                                                 \
  __device__ C operator OP(const thrust::complex<A>& a, B b) { return C(a) OP typename C::value_type(b); }     \
  template <class A, class B, class C = thrust::__mixed<A, B>>                                                 \
  __device__ C operator OP(B b, const thrust::complex<A>& a) { return typename C::value_type(b) OP C(a); }
__CUDAKIT_MIXED(+) __CUDAKIT_MIXED(-) __CUDAKIT_MIXED(*) __CUDAKIT_MIXED(/)
#undef __CUDAKIT_MIXED
