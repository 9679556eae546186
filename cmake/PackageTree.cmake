# Makes <build>/python look like an installation, so that the tests use Surefoot as users do:
# `import surefoot`, the SUREFOOT variable and find_package(Surefoot) all work from there.

set(site_dir ${PROJECT_BINARY_DIR}/python)
set(package_dir ${site_dir}/surefoot)
file(MAKE_DIRECTORY ${package_dir})

# A file that has been renamed since, or an earlier version, would be left behind.
file(GLOB_RECURSE old_links ${site_dir}/*.py)
file(GLOB old_versions ${site_dir}/*.dist-info)
file(REMOVE_RECURSE ${old_links} ${old_versions})

file(GLOB_RECURSE python_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python
  python/*.py)
foreach(name IN LISTS python_sources)
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY ${site_dir}/${folder})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/${name} ${site_dir}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${package_dir}/include SYMBOLIC)

set(dist_info ${site_dir}/surefoot-${PROJECT_VERSION}.dist-info)
file(WRITE ${dist_info}/METADATA
  "Metadata-Version: 2.1\nName: surefoot\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${dist_info}/entry_points.txt
  "[torch.backends]\nsurefoot = _surefoot_autoload:autoload\n"
  "[pytest11]\nsurefoot = _surefoot_pytest\n")

# Python reads no .pth file from a folder on PYTHONPATH.
if(SUREFOOT_BUILD_CORE AND TORCH_VERSION VERSION_LESS 2.5)
  configure_file(python/surefoot.pth ${site_dir}/sitecustomize.py COPYONLY)
endif()
