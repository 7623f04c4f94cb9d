profd_layer(report USES profile)

# html.c takes the page's files in with .incbin.
file(GLOB page_files CONFIGURE_DEPENDS page/*)
set_source_files_properties(html.c PROPERTIES
    COMPILE_DEFINITIONS PAGE_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}/page"
    OBJECT_DEPENDS "${page_files}")
