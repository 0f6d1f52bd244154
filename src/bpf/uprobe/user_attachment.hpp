#pragma once

#include <perfhook/bpf/attachment.hpp>
#include <perfhook/bpf/object.hpp>

#include <functional>
#include <memory>
#include <string>

#include "bpf/uprobe/planting.hpp"

namespace perfhook::bpf::detail {

struct UserRequest {
  /// A path or a short name.
  std::string file;
  /// For messages.
  std::string place;
  Target target;
  /// None yet, but with the choice of cookie.
  Sites sites;
  /// Whether the place means nothing in another build of the file.
  bool is_tied_to_build = false;
};

/// Puts the probes in one file. It is called again for each file that the target turns out to run,
/// so it must own what it uses.
using FilePlanter = std::function<std::unique_ptr<Planting>(const Object&, const UserFile&)>;

/// The attachment of Uprobe and Usdt. It keeps the probes in the files that the target runs under
/// the given name: it follows a replacement, leaves a file that is being written, and tells of
/// gaps.
Attachment attach_to_user_files(const Object& object, const UserRequest& request,
                                FilePlanter plant);

}  // namespace perfhook::bpf::detail
