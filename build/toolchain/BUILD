exports_files(["install.sh"])
