# Makes an object library of each layer in lib/layers.txt.

function(tensorctl_read_layers result)
  set(table ${PROJECT_SOURCE_DIR}/lib/layers.txt)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
  file(STRINGS ${table} layers REGEX "^[0-9]")
  list(TRANSFORM layers REPLACE "^[0-9]+ +([a-z_]+).*" "\\1")
  list(REMOVE_DUPLICATES layers)
  set(${result} ${layers} PARENT_SCOPE)
endfunction()

# Adds the target tensorctl_layer_NAME, and appends its objects to the list that `objects` names.
function(tensorctl_add_layer name objects)
  add_library(tensorctl_layer_${name} OBJECT ${ARGN})
  tensorctl_target_defaults(tensorctl_layer_${name})
  target_include_directories(tensorctl_layer_${name} PRIVATE include .)
  target_link_libraries(tensorctl_layer_${name} PRIVATE Threads::Threads ${header_only_dependencies})
  set(${objects} ${${objects}} $<TARGET_OBJECTS:tensorctl_layer_${name}> PARENT_SCOPE)
endfunction()
