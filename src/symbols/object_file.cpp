#include "symbols/object_file.hpp"

#include "base/text.hpp"
#include "symbols/names.hpp"

namespace perfhook::symbols::detail {

ObjectFile::ObjectFile(std::shared_ptr<SymbolContext> context, ElfImage image,
                       std::shared_ptr<SharedRoot> root)
    : context_(std::move(context)),
      path_(image.name()),
      build_id_(image.build_id()),
      segments_(image.segments()),
      status_(image.file().status) {
  hold(std::move(image), std::move(root));
}

ObjectFile::ObjectFile(std::shared_ptr<SymbolContext> context, std::string path, Miss reason,
                       std::string problem)
    : context_(std::move(context)),
      path_(std::move(path)),
      failure_(reason),
      problem_(std::move(problem)) {}

ObjectFile::~ObjectFile() { close(); }

void ObjectFile::note(std::string text) { add_note(context_->notes, std::move(text)); }

void ObjectFile::hold(ElfImage image, std::shared_ptr<SharedRoot> root) {
  image_ = std::make_shared<const ElfImage>(std::move(image));
  last_root_ = root_ = std::move(root);
  if (!image_->file().fd) return;
  auto& open = context_->open_files;
  place_among_open_ = open.insert(open.end(), this);
  while (open.size() > context_->options.open_files) {
    ObjectFile& oldest = *open.front();
    // The file may be gone by the time that its names are asked for.
    if (oldest.is_wanted_) oldest.load_symbols();
    oldest.close();
  }
}

void ObjectFile::close() {
  if (place_among_open_) context_->open_files.erase(*place_among_open_);
  place_among_open_.reset();
  source_.reset();
  image_.reset();
  root_.reset();
}

void ObjectFile::adopt(ElfImage image, std::shared_ptr<SharedRoot> root) {
  if (image_ || failure_ == Miss::file_damaged) return;
  failure_ = Miss::none;
  hold(std::move(image), std::move(root));
}

bool ObjectFile::is_open_and_unchanged() const {
  if (!image_) return false;
  const sys::Fd& fd = image_->file().fd;
  struct stat now {};
  return !fd || (::fstat(fd.get(), &now) == 0 && is_unmodified(now, status_));
}

bool ObjectFile::has_same_content(const ElfImage& image) const {
  const struct stat& now = image.file().status;
  if (build_id_.empty()) return is_unmodified(now, status_);
  return image.build_id() == build_id_ && now.st_uid == status_.st_uid;
}

std::shared_ptr<const ElfImage> ObjectFile::image() {
  if (failure_ != Miss::none) return nullptr;
  if (is_open_and_unchanged()) return image_;

  const std::shared_ptr<SharedRoot> root = last_root_.lock();
  std::optional<OpenFile> file;
  if (image_) {
    file = open_regular(path_of(image_->file().fd));
  } else {
    file = root ? root->tree.open(path_, Root::Links::refuse)
                : Root{}.open(path_, Root::Links::refuse);
  }
  close();
  problem_ = "it was deleted or overwritten before they were read";
  try {
    if (file) {
      ElfImage fresh{std::move(*file), path_};
      if (has_same_content(fresh)) {
        status_ = fresh.file().status;
        hold(std::move(fresh), root);
        return image_;
      }
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_argument) throw;
  }
  failure_ = Miss::file_missing;
  return nullptr;
}

DebugSearch ObjectFile::debug_search() const {
  static const Root own;
  return {root_ ? root_->tree : own, context_->options.debug_directories, context_->notes};
}

std::optional<ElfImage> ObjectFile::debug_image() {
  const auto file = image();
  return file ? debug_search().debug_file(*file) : std::nullopt;
}

DwarfFile ObjectFile::open_dwarf(const ElfImage& image) { return {image, debug_search()}; }

void ObjectFile::load_symbols() {
  if (symbols_) return;
  try {
    const auto file = image();
    if (!file) return;
    const auto debug = debug_image();
    SymbolTable table{*file, debug ? &*debug : nullptr, context_->notes};
    table.add_plt(*file);
    symbols_ = std::move(table);
  } catch (const Error& error) {
    failure_ =
        error.kind() == ErrorKind::invalid_argument ? Miss::file_damaged : Miss::file_missing;
    problem_ = error.what();
  }
}

std::vector<SourceLine> ObjectFile::source_at(Address address) {
  if (!source_ && !lacks_source_) {
    lacks_source_ = true;
    try {
      const auto file = image();
      const auto debug = file && !SourceLines::are_in(*file) ? debug_image() : std::nullopt;
      const ElfImage* holder = debug ? &*debug : file.get();
      if (holder != nullptr && SourceLines::are_in(*holder)) {
        source_ = std::make_unique<SourceLines>(open_dwarf(*holder));
        lacks_source_ = false;
      }
    } catch (const Error& error) {
      note(concat("No source lines for ", quote(path_), ": ", error.what(), "."));
    }
  }
  return source_ ? source_->at(address) : std::vector<SourceLine>{};
}

Naming ObjectFile::name(uint64_t offset) {
  load_symbols();
  if (place_among_open_) {
    auto& open = context_->open_files;
    open.splice(open.end(), open, *place_among_open_);
  }
  Naming naming{.file = path_, .build_id = build_id_};
  const auto address = symbols_ ? to_address(segments_, FileOffset{offset}) : std::nullopt;
  if (const FunctionSymbol* function = address ? symbols_->containing(*address) : nullptr) {
    naming.name = function->name();
  } else {
    naming.name = concat(base_name(path_), "+", hex(offset));
    naming.miss = symbols_ || failure_ == Miss::none ? Miss::no_symbol : failure_;
  }
  if (!symbols_ && !problem_.empty()) {
    note(concat("The functions of ", quote(path_), " have no names: ", problem_, "."));
  }
  if (address && context_->options.source_lines) naming.source = source_at(*address);
  if (!naming.source.empty()) naming.source.front().function = naming.name;
  return naming;
}

}  // namespace perfhook::symbols::detail
