// Shows a picture over the whole window. Photo and render swap in place there, so that a difference stands out.
const dialog = document.querySelector("dialog"), form = dialog.querySelector("form");
const large = dialog.querySelector("img"), frame = large.parentElement;

for (const button of document.querySelectorAll(".pair button")) {
  button.onclick = (event) => {
    const small = button.querySelector("img"), box = small.getBoundingClientRect();
    form.kind.value = button.parentElement.dataset.kind;
    form.onchange = () => {
      const { src, alt } = button.closest(".pair").querySelector(`[data-kind="${form.kind.value}"] img`);
      Object.assign(large, { src, alt });
    };
    form.onchange();
    // With both sides given, the frame keeps its place while the next picture is decoded.
    const scale = Math.max(2, small.naturalWidth / box.width);
    [large.width, large.height] = [scale * box.width, scale * box.height];
    dialog.showModal();
    // A key's click has no place.
    const [x, y] = event.detail ? [event.clientX - box.left, event.clientY - box.top] : [box.width / 2, box.height / 2];
    frame.scrollTo(scale * x - frame.clientWidth / 2, scale * y - frame.clientHeight / 2);
  };
}
