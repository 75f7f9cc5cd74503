# Highway compiles each of the five again for every instruction set, by including it in itself.
add_part(model EXCEPT /runtime/ APART "simd/(attention|delta_steps|product|rows|unpacking)" USES arch HIDES torch hwy::hwy)
target_compile_definitions(model PRIVATE ${instruction_sets})
# Attention has two ways that must round alike, so the compiler may not fuse a product with a sum by itself.
# So must the steps of a recurrent layer, and the rounding of unpacked weights needs the same.
set_source_files_properties(backends/simd/attention.cpp backends/simd/delta_steps.cpp backends/simd/unpacking.cpp
                            PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

set(runtime backends/cuda/runtime)
if(PATCHSWEEP_CUDA)
  add_library(cuda_runtime OBJECT ${runtime}/present.cpp ${runtime}/cublas.cpp)
  # The kernels are a library of their own, so that nvcc never sees libtorch's headers.
  add_library(cuda_kernels STATIC ${runtime}/launch.cu)
  target_link_libraries(cuda_kernels PRIVATE project_options CUDA::cudart)
  # CUDA 13 has dropped the V100. The last architecture comes as PTX too, which serves newer cards.
  set(architectures 75-real 80-real 90-real 100-real 120)
  if(CUDAToolkit_VERSION_MAJOR LESS 13)
    list(PREPEND architectures 70-real)
  endif()
  set_target_properties(cuda_kernels PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Shared
                                                CUDA_ARCHITECTURES "${architectures}")

  # FlashInfer is only headers. Its kernel serves bfloat16, which begins with Ampere.
  find_path(flashinfer_include flashinfer/attention/prefill.cuh HINTS ${FlashInfer_ROOT} PATH_SUFFIXES include REQUIRED)
  add_library(flashinfer_kernels STATIC ${runtime}/flashinfer.cu)
  target_include_directories(flashinfer_kernels SYSTEM PRIVATE ${flashinfer_include})
  target_link_libraries(flashinfer_kernels PRIVATE project_options CUDA::cudart)
  set_target_properties(flashinfer_kernels PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Shared
                                                      CUDA_ARCHITECTURES "80-real;90")
  target_link_libraries(cuda_runtime PRIVATE cuda_kernels flashinfer_kernels CUDA::cudart CUDA::cublasLt)
else()
  add_library(cuda_runtime OBJECT ${runtime}/absent.cpp)
endif()
target_link_libraries(cuda_runtime PRIVATE base torch)
