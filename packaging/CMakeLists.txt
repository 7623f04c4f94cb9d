# What `cmake --install` adds to the program.
set(PROFD_UNIT_DIR lib/systemd/system CACHE STRING "Where the systemd unit is installed")

# The pages come from running the program.
if(NOT CMAKE_CROSSCOMPILING)
    install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
                  \"${CMAKE_CURRENT_SOURCE_DIR}/man/generate\" \"$<TARGET_FILE:profd>\"
                  \"${CMAKE_CURRENT_BINARY_DIR}/man\")")
    install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man/ TYPE MAN)
endif()

# The prefix is known only then, as --prefix may change it.
install(CODE "cmake_path(APPEND CMAKE_INSTALL_PREFIX \"${CMAKE_INSTALL_BINDIR}\" profd
                         OUTPUT_VARIABLE PROFD_PROGRAM)
              configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/profd.service.in\"
                             \"${CMAKE_CURRENT_BINARY_DIR}/profd.service\" @ONLY)")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/profd.service DESTINATION ${PROFD_UNIT_DIR})
install(FILES profd.sysusers DESTINATION lib/sysusers.d RENAME profd.conf)
install(FILES profd.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME profd)
install(FILES profd.conf DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs monitoring TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md
    ${PROJECT_SOURCE_DIR}/CONTRIBUTING.md TYPE DOC OPTIONAL)

# profd reads /etc whatever its prefix, but only an installation for the whole system writes there,
# and never over the operator's file.
install(CODE "if(CMAKE_INSTALL_PREFIX MATCHES \"^/usr(/local)?/?$\" AND
                 NOT EXISTS \"\$ENV{DESTDIR}/etc/profd/profd.conf\")
                  file(INSTALL \"${CMAKE_CURRENT_SOURCE_DIR}/profd.conf\" DESTINATION /etc/profd)
                  file(MAKE_DIRECTORY \"\$ENV{DESTDIR}/etc/profd/conf.d\")
              endif()")

# Only its tests and scripts/build-archive need this, and the launcher cannot have a sanitizer.
if(BUILD_TESTING AND NOT PROFD_SANITIZE)
    add_subdirectory(portable)
else()
    add_subdirectory(portable EXCLUDE_FROM_ALL)
endif()
