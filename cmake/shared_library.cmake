# dcnops_shared_library(TARGET APPLE_SYMBOLS): what the plug-in and the C library share. Each exports
# its entry points alone, those of its exports.map, so that no other copy of dcnops in the host can
# mix with it.
function(dcnops_shared_library target apple_symbols)
  dcnops_enable_warnings(${target})
  # Reading the headers is most of the time that each file takes.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                                             CXX_VISIBILITY_PRESET hidden)
  if(APPLE)
    target_link_options(${target} PRIVATE "LINKER:-exported_symbol,${apple_symbols}")
  elseif(UNIX)
    target_link_options(${target} PRIVATE
                        LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  endif()
  if(SKBUILD)
    install(TARGETS ${target}
            LIBRARY DESTINATION dcnops COMPONENT python
            RUNTIME DESTINATION dcnops COMPONENT python)
  endif()
endfunction()
