#include "bpf/uprobe/user_attachment.hpp"

#include <algorithm>
#include <chrono>
#include <list>
#include <set>

#include "base/text.hpp"
#include "bpf/object/loaded_object.hpp"
#include "bpf/probe/probe_event.hpp"
#include "bpf/uprobe/file_choice.hpp"
#include "bpf/uprobe/moved_code.hpp"
#include "bpf/uprobe/probed_file.hpp"
#include "perf/sampler/task_notices.hpp"
#include "symbols/proc_maps.hpp"
#include "sys/failure.hpp"

namespace perfhook::bpf::detail {
namespace {

using perfhook::detail::concat;
using perfhook::detail::TaskNotice;
using perfhook::detail::TaskNotices;
using symbols::ElfFile;
using Kinship = FileChoice::Kinship;
using Instant = std::chrono::nanoseconds;

constexpr size_t most_probed_files = 64;
constexpr size_t most_file_notes = 100;

Instant instant_now() { return std::chrono::steady_clock::now().time_since_epoch(); }

/// A file that the name stands for.
struct Chosen {
  explicit Chosen(ElfFile opened)
      : elf(std::make_shared<ElfFile>(std::move(opened))), state(*elf), guard(elf->pinned_path()) {}

  std::shared_ptr<const ElfFile> elf;
  FileState state;
  WriteGuard guard;
  /// Null if it could not be probed. It goes before the guard does.
  std::unique_ptr<Planting> probes;
  /// A process that mapped it before then has run without them. 0 for those of the attach.
  Instant probed_at{};
  /// The device and inode under which processes show it, which differ from its own on an overlay.
  std::set<std::pair<uint64_t, uint64_t>> mapped_as;
};

/// The files of a UserAttachment.
class FileFollower {
 public:
  FileFollower(const Object& object, UserRequest request, FilePlanter plant)
      : object_(&object),
        request_(std::move(request)),
        plant_(std::move(plant)),
        first_(open_user_file(request_.file, request_.target)),
        processes_(request_.target),
        choice_(request_.file, *first_, processes_.tasks()) {
    const Target& tasks = processes_.tasks();
    if (tasks.id() != 0 && !tasks.starts_at_exec() && !processes_.are_visible()) {
      note(
          concat("Since /proc belongs to another pid namespace, the target's own files were not "
                 "searched, and ",
                 quote(first_->path()), " may not be the one that it runs."));
    }
    if (tasks.kind() != Target::Kind::system) open_notices();
    build_id_ = first_->build_id();
    named_path_ = first_->path();
    files_.emplace_back(std::move(*first_));
    if (!tasks.starts_at_exec()) choose_mapped_files();
    choose_current_file();
    probe_at_attach();
  }

  /// Brings the probes up to date with the files.
  void follow() {
    leave_written_files();
    if (Chosen* fresh = choose_current_file()) {
      probe_late(*fresh);
      if (!notices_ || has_lost_notices_) admit_late_probe(*fresh);
    }
    if (notices_) read_notices();
    if (instant_now() - last_tidied_ > std::chrono::seconds{5}) leave_deleted_files();
  }

  void guard() {
    guards_ = true;
    if (notices_) notices_->refresh();
    for (Chosen& file : files_) file.guard.take();
  }

  void set_enabled(bool enabled) {
    is_enabled_ = enabled;
    for_each_part([&](Attachment& part) { enabled ? part.enable() : part.disable(); });
  }

  template <class Visit>
  void for_each_part(const Visit& visit) {
    for (Chosen& file : files_) {
      for (Attachment& part : file.probes ? file.probes->parts() : std::span<Attachment>{})
        visit(part);
    }
  }

  Loss loss() {
    Loss loss = past_loss_;
    for (Chosen& file : files_) loss += loss_of(file);
    return loss;
  }

  std::vector<std::string> notes() {
    std::vector<std::string> all = notes_;
    const auto add = [&](const std::vector<std::string>& more) {
      for (const std::string& sentence : more) {
        if (std::find(all.begin(), all.end(), sentence) == all.end()) all.push_back(sentence);
      }
    };
    for (const Chosen& file : files_) {
      if (!file.probes) continue;
      add(file.elf->notes());
      add(file.probes->notes());
    }
    for_each_part([&](Attachment& part) { add(part.notes()); });
    if (!is_enabled_ && !namesake_.empty() && !has_run_chosen_file_) add({namesake_note()});
    return all;
  }

  [[nodiscard]] std::vector<std::string> paths() const {
    std::vector<std::string> all;
    for (const Chosen& file : files_) {
      if (file.probes) all.push_back(file.elf->path());
    }
    return all;
  }

 private:
  void note(const std::string& sentence) {
    if (notes_.size() < most_file_notes &&
        std::count(notes_.begin(), notes_.end(), sentence) == 0) {
      notes_.push_back(sentence);
    }
  }

  void admit_gap(const std::string& sentence) {
    note(sentence);
    past_loss_.add(Loss::Kind::handler_skipped, std::nullopt);
  }

  void admit_late_probe(const Chosen& file) {
    if (!file.probes) return;
    const std::string path = quote(file.elf->path());
    admit_gap(choice_.is_short() && file.elf->path() != named_path_
                  ? concat("The target loaded ", path,
                           ", which was probed only a moment later, so "
                           "hits may be missing. To see them all, name that path in the hook.")
                  : concat(path,
                           " changed during the run, and its new code was probed only a "
                           "moment later, so hits may be missing."));
  }

  [[nodiscard]] std::string namesake_note() const {
    return concat("The target has not run ", quote(named_path_), ", but it has run ",
                  quote(namesake_), ", which is not probed.");
  }

  static Loss loss_of(Chosen& file) {
    Loss loss;
    if (!file.probes) return loss;
    for (const Attachment& part : file.probes->parts()) loss += part.hook_loss();
    if (file.probes->has_unknown_loss()) loss.add(Loss::Kind::handler_skipped, std::nullopt);
    return loss;
  }

  void open_notices() {
    try {
      notices_.emplace(
          processes_.tasks(),
          perfhook::detail::TaskNoticeOptions{.programs = true, .ring_size = 512 << 10},
          TaskNotices::Origin::unobtrusive);
    } catch (const Error& error) {
      // Without them, only the file at the hook's own path is followed.
      if (error.errnum() == ENOMEM) throw;
    }
  }

  Chosen* find(const FileState& state) {
    const auto found = std::find_if(files_.begin(), files_.end(), [&](const Chosen& file) {
      return file.state.is_same_file(state);
    });
    return found != files_.end() ? &*found : nullptr;
  }

  // Gives null for a file that is known, and for one that is not yet complete.
  Chosen* choose_current_file() {
    const sys::Fd found = choice_.find_current();
    if (!found) return nullptr;
    const FileState state{found.get()};
    const auto is_as_found = [&](const FileState& other) {
      return other.is_same_file(state) && other.has_same_content(state);
    };
    if (find(state) != nullptr || (unreadable_ && is_as_found(*unreadable_))) return nullptr;
    WriteGuard trial{symbols::detail::path_of(found)};
    if (trial.take() != WriteGuard::State::held && !state.is_at_rest()) return nullptr;
    try {
      return add(choice_.open_found(found));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::limit_reached) throw;
      unreadable_ = state;
      admit_gap(concat("A new ", quote(named_path_), " is not probed: ", error.what(), "."));
      return nullptr;
    }
  }

  Chosen* add(ElfFile opened) {
    if (files_.size() == most_probed_files) {
      admit_gap(concat("The target runs more than ", most_probed_files,
                       " files of that name, and "
                       "the rest are not probed."));
      return nullptr;
    }
    Chosen& file = files_.emplace_back(std::move(opened));
    if (guards_) file.guard.take();
    return &file;
  }

  // Gives null if it is gone. `is_new` tells whether it was added.
  Chosen* choose_mapped(int pid, const symbols::Mapping& mapping, bool& is_new) {
    const std::pair<uint64_t, uint64_t> shown{mapping.device, mapping.inode};
    for (Chosen& file : files_) {
      if (file.mapped_as.contains(shown)) return &file;
    }
    auto opened = FileChoice::open_mapped(pid, mapping.path, mapping.inode);
    Chosen* file = opened ? find(FileState{*opened}) : find_by_inode(mapping.inode);
    is_new = opened && file == nullptr;
    if (is_new) file = add(std::move(*opened));
    if (file != nullptr) file->mapped_as.insert(shown);
    return file;
  }

  Chosen* find_by_inode(uint64_t inode) {
    const auto found = std::find_if(files_.rbegin(), files_.rend(), [&](const Chosen& file) {
      return file.state.has_inode(inode);
    });
    return found != files_.rend() ? &*found : nullptr;
  }

  void choose_mapped_files() {
    std::vector<std::pair<int, symbols::Mapping>> namesakes;
    bool is_new = false;
    for (const int pid : processes_.list()) {
      const auto maps = symbols::detail::read_maps(pid);
      if (!maps) continue;
      if (const auto moved = describe_moved_code(*files_.front().elf, *maps)) admit_gap(*moved);
      for (const symbols::Mapping& mapping : maps->executable) {
        const Kinship kinship = choice_.kinship_of(mapping.path);
        if (kinship == Kinship::namesake) namesakes.emplace_back(pid, mapping);
        if (kinship != Kinship::meant) continue;
        has_run_chosen_file_ = true;
        if (choose_mapped(pid, mapping, is_new) == nullptr && symbols::detail::read_maps(pid)) {
          admit_gap(
              concat("A process runs another ", quote(mapping.path), ", which cannot be opened."));
        }
      }
    }
    for (const auto& [pid, mapping] : namesakes) {
      if (has_run_chosen_file_ || find_by_inode(mapping.inode) == &files_.front()) return;
      if (choice_.has_link()) choose_mapped(pid, mapping, is_new);
      if (!choice_.has_link()) namesake_ = mapping.path;
    }
    if (!namesake_.empty()) note(namesake_note());
  }

  void probe(Chosen& file, bool is_late) {
    const ElfFile& elf = *file.elf;
    if (request_.is_tied_to_build && (is_late || &file != &files_.front()) &&
        (build_id_.empty() || elf.build_id() != build_id_)) {
      throw Error(ErrorKind::not_supported, "an address or offset holds only for one build",
                  "name the function instead");
    }
    file.probes = plant_(
        *object_,
        {file.elf, concat(quote(request_.place), " in ", quote(elf.path())), &processes_, is_late});
    const bool runs_already = processes_.tasks().id() != 0 && !processes_.tasks().starts_at_exec();
    if (const auto warning = runs_already ? std::nullopt : warn_of_moving_code(elf)) note(*warning);
  }

  void admit_unprobed(const Chosen& file, const Error& error) {
    admit_gap(concat(quote(file.elf->path()), " is not probed: ", error.what(), "."));
  }

  void probe_at_attach() {
    std::exception_ptr first_failure;
    for (Chosen& file : files_) {
      try {
        probe(file, false);
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::limit_reached) throw;
        if (!first_failure) first_failure = std::current_exception();
        admit_unprobed(file, error);
      }
    }
    if (paths().empty()) std::rethrow_exception(first_failure);
  }

  void probe_late(Chosen& file) {
    try {
      if (!ObjectAccess::loaded(*object_)->owner) {
        throw Error(ErrorKind::not_supported, "a borrowed object cannot follow files", "");
      }
      probe(file, true);
      for (Attachment& part : is_enabled_ ? std::span<Attachment>{} : file.probes->parts()) {
        part.disable();
      }
      file.probed_at = instant_now();
      if (!choice_.is_short() || file.elf->path() == named_path_) {
        note(concat("The probes have followed ", quote(file.elf->path()), " to its new code."));
      }
    } catch (const Error& error) {
      admit_unprobed(file, error);
      // It is chosen anew, and so tried again.
      if (sys::is_shortage(error.errnum())) {
        files_.remove_if([&](const Chosen& other) { return &other == &file; });
        throw;
      }
    }
  }

  template <class Test>
  void leave_if(const Test& is_over) {
    files_.remove_if([&](Chosen& file) {
      if (!is_over(file)) return false;
      past_loss_ += loss_of(file);
      return true;
    });
  }

  void leave_written_files() {
    leave_if([&](Chosen& file) {
      const WriteGuard::State guard = file.guard.state();
      const FileState now{*file.elf};
      if (guard == WriteGuard::State::held) {
        if (now.is_same_file(file.state)) file.state = now;
        return false;
      }
      const bool has_changed = now.is_same_file(file.state) && !now.has_same_content(file.state);
      if (!has_changed && guard == WriteGuard::State::off) return false;
      const std::string path = quote(file.elf->path());
      admit_gap(has_changed
                    ? concat(path,
                             " was overwritten while probes were in it. Hits are missing, and "
                             "a program that started from it just then may have been damaged.")
                    : concat("The probes left ", path,
                             " while it was being written, so hits from "
                             "that time are missing."));
      return true;
    });
  }

  // A probe keeps a deleted file's space from being freed.
  void leave_deleted_files() {
    last_tidied_ = instant_now();
    std::set<const Chosen*> unused;
    for (const Chosen& file : files_) {
      if (FileState{*file.elf}.is_deleted()) unused.insert(&file);
    }
    if (unused.empty() || !processes_.are_visible()) return;
    for (const int pid : processes_.list()) {
      const auto maps = symbols::detail::read_maps(pid);
      for (const auto& mapping : maps ? maps->executable : std::vector<symbols::Mapping>{}) {
        std::erase_if(unused,
                      [&](const Chosen* file) { return file->state.has_inode(mapping.inode); });
      }
    }
    leave_if([&](const Chosen& file) { return unused.contains(&file); });
  }

  void read_notices() {
    for (const TaskNotice& notice : notices_->take()) {
      if (notice.kind == TaskNotice::Kind::mmap) see_mapping(notice);
      if (notice.kind == TaskNotice::Kind::escape) see_escape(notice);
      if (const auto moved = moves_.see(notice)) admit_gap(*moved);
    }
    has_lost_notices_ = notices_->take_gap() || notices_->may_have_gap();
    if (has_lost_notices_ && choice_.is_short()) {
      note("The target started programs faster than they could be checked for other files called " +
           quote(request_.file) + ".");
    }
  }

  void see_mapping(const TaskNotice& notice) {
    const Kinship kinship = choice_.kinship_of(notice.name);
    if (kinship == Kinship::none) return;
    bool is_new = false;
    const symbols::Mapping mapping{
        .path = notice.name, .device = notice.device, .inode = notice.inode};
    // A link may lead to the chosen file under another path.
    Chosen* file = kinship == Kinship::meant ? choose_mapped(notice.pid, mapping, is_new)
                                             : find_by_inode(notice.inode);
    if (file == nullptr && kinship == Kinship::namesake) {
      namesake_ = notice.name;
      return;
    }
    has_run_chosen_file_ = true;
    if (file == nullptr) {
      return admit_gap(concat("The target ran a ", quote(notice.name),
                              " that was gone before it could be probed, so hits may be missing."));
    }
    if (is_new) probe_late(*file);
    if (notice.time < file->probed_at) admit_late_probe(*file);
    moves_.watch(notice);
  }

  void see_escape(const TaskNotice& notice) {
    bool has_lost_traps = false;
    for (Chosen& file : files_) {
      try {
        has_lost_traps = (file.probes && file.probes->restore(notice.pid)) || has_lost_traps;
      } catch (const Error&) {
        has_lost_traps = true;
      }
    }
    notices_->widen();
    if (!has_lost_traps) return;
    admit_gap(concat("The kernel took the probes out of ", quote(notice.name),
                     " as it changed its privileges, so hits of it and of its children may be "
                     "missing. Aim at a cgroup to see them."));
  }

  const Object* object_;
  UserRequest request_;
  FilePlanter plant_;
  std::optional<ElfFile> first_;  ///< Only until it is in files_.
  TargetProcesses processes_;
  FileChoice choice_;
  std::optional<TaskNotices> notices_;
  CodeMoves moves_;
  std::list<Chosen> files_;
  std::optional<FileState> unreadable_;
  std::string build_id_, named_path_, namesake_;
  std::vector<std::string> notes_;
  Loss past_loss_;
  Instant last_tidied_ = instant_now();
  bool is_enabled_ = true, guards_ = false, has_lost_notices_ = false, has_run_chosen_file_ = false;
};

class UserAttachment final : public Attachment::Impl {
 public:
  UserAttachment(const Object& attached, UserRequest request, FilePlanter plant)
      : Impl(attached),
        files_(std::make_unique<FileFollower>(object, std::move(request), std::move(plant))) {}

  void set_enabled(bool enabled) override {
    files_->set_enabled(enabled);
    catch_up();
  }
  void switch_off() override { files_->set_enabled(false); }
  void refresh() override {
    files_->follow();
    files_->guard();
  }
  Loss hook_loss() override {
    catch_up();
    return files_->loss();
  }
  [[nodiscard]] std::vector<std::string> notes() const override {
    catch_up();
    return files_->notes();
  }
  [[nodiscard]] bool is_gated() const override {
    bool is_gated = true;
    files_->for_each_part([&](Attachment& part) { is_gated = is_gated && part.is_gated(); });
    return is_gated;
  }
  [[nodiscard]] std::vector<int> fds() const override {
    std::vector<int> all;
    files_->for_each_part([&](Attachment& part) {
      for (const int fd : part.fds()) all.push_back(fd);
    });
    return all;
  }
  [[nodiscard]] std::vector<std::string> files() const override { return files_->paths(); }

 private:
  // What is reported must hold even for a caller who never calls refresh().
  void catch_up() const {
    try {
      if (owner.is_this_process()) files_->follow();
    } catch (const Error&) {
      // refresh() throws this. Here it must not cost the caller the rest.
    }
  }

  std::unique_ptr<FileFollower> files_;
};

}  // namespace

Attachment attach_to_user_files(const Object& object, UserRequest request, FilePlanter plant) {
  uprobe_event_type();
  return Attachment{std::make_unique<UserAttachment>(object, std::move(request), std::move(plant))};
}

}  // namespace perfhook::bpf::detail
