# Picks the embedded reader's sources from `candidates`, which are relative to lib/.
#
# It takes the lower layers whole. From native/ and formats/ it takes what those include: a header brings the sources
# that are named after it. A source that includes the file writing or a library that the reader lacks stays out.
function(tensorctl_pick_reader_sources result candidates)
  set(beyond_reader
    "io/(file_sink|file_source|file_system|transaction)\\.h|\\.pb\\.h|<(google/|libdeflate|re2/|snappy|zlib)")
  set(pending ${candidates})
  list(FILTER pending INCLUDE REGEX "^(core|io|codec|reader|c_api)/|^formats/input\\.cpp$")
  set(seen "")
  set(picked "")
  while(pending)
    list(POP_FRONT pending file)
    if(file IN_LIST seen)
      continue()
    endif()
    list(APPEND seen ${file})
    file(STRINGS ${PROJECT_SOURCE_DIR}/lib/${file} includes REGEX "^#include ")
    if(includes MATCHES "${beyond_reader}")
      continue()
    endif()
    list(APPEND picked ${file})
    string(REGEX MATCHALL "(native|formats)/[a-z0-9_/]+\\.h" headers "${includes}")
    foreach(header IN LISTS headers)
      string(REGEX REPLACE "\\.h$" "" stem ${header})
      set(namesakes ${candidates})
      list(FILTER namesakes INCLUDE REGEX "^${stem}(_[a-z0-9_]+)?\\.cpp$")
      list(APPEND pending ${header} ${namesakes})
    endforeach()
  endwhile()

  # A changed #include may change the choice.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${seen})
  list(FILTER picked INCLUDE REGEX "\\.cpp$")
  set(${result} ${picked} PARENT_SCOPE)
endfunction()
