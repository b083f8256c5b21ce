include(${CMAKE_CURRENT_LIST_DIR}/FolderUnits.cmake)

# The flags that each of our own targets is built with. Nothing here reaches a project that links them.
function(tensorctl_target_defaults target)
  tensorctl_compile_by_folder(${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wno-missing-field-initializers
    # Fusing a multiplication and an addition would make results differ between CPUs.
    -ffp-contract=off
    -ffunction-sections -fdata-sections
    # GCC 12 reports these in correct uses of the standard library's containers.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>
    # This takes a source that is compiled with its folder for a header.
    $<$<CXX_COMPILER_ID:GNU>:$<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>>
    $<$<BOOL:${TENSORCTL_WARNINGS_AS_ERRORS}>:-Werror>)
  if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC for Windows keeps AVX vectors on a stack that it does not align for them.
    target_compile_options(${target} PRIVATE -Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
  endif()
  if(TENSORCTL_SANITIZERS)
    target_compile_options(${target} PRIVATE -fsanitize=${TENSORCTL_SANITIZERS} -fno-sanitize-recover=all)
    target_compile_definitions(${target} PRIVATE _GLIBCXX_ASSERTIONS)
    target_link_options(${target} PUBLIC -fsanitize=${TENSORCTL_SANITIZERS})
  endif()
endfunction()
