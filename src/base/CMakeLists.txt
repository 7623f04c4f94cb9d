profd_layer(base PACKAGES libxxhash)
target_link_libraries(profd_base PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})
