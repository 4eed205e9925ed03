# A few skills and three reference servers behind one URL. The servers need Node.js 20 or later,
# for npx. Without it they are down, and the skills are still served.
# There is no `auth`, so the proxy listens on loopback only, for one anonymous user.
upstreams:
  playbooks:
    skills: skills

  everything:
    command: npx
    args: [-y, "@modelcontextprotocol/server-everything@2026.8.31"]
    connect_timeout: 2m # the first start downloads the package

  files:
    command: npx
    args: [-y, "@modelcontextprotocol/server-filesystem@2026.8.31", .] # this folder
    connect_timeout: 2m
    function_name_filter_list: "!write_file, !edit_file, !move_file, !create_directory"

  memory:
    command: npx
    args: [-y, "@modelcontextprotocol/server-memory@2026.8.31"]
    connect_timeout: 2m
