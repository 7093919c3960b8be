// Turns fingers, a mouse and keys into calls of turn(right, down), move(right, down) and zoom(factor, x, y).
// Lengths are CSS pixels, and x and y count from the middle of the canvas.
const KEY_PIXELS = 20, ZOOM_STEP = 1.25, ZOOM_A_WHEEL_PIXEL = 1.01;
const clamp = (x, least, most) => Math.min(Math.max(x, least), most);

function followGestures(canvas, { turn, move, zoom }) {
  const pointers = new Map();
  const place = (event) => {
    const box = canvas.getBoundingClientRect();
    return [event.clientX - box.left - box.width / 2, event.clientY - box.top - box.height / 2];
  };
  const grip = () => {
    const [first, second = first] = pointers.values();
    const spread = Math.hypot(first[0] - second[0], first[1] - second[1]);
    return { x: (first[0] + second[0]) / 2, y: (first[1] + second[1]) / 2, spread };
  };

  let isSideways = false;
  canvas.onpointerdown = (event) => {
    pointers.set(event.pointerId, place(event));
    canvas.setPointerCapture(event.pointerId);
    isSideways = event.pointerType !== "touch";
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => { pointers.delete(event.pointerId); };
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = grip();
    pointers.set(event.pointerId, place(event));
    const after = grip(), right = after.x - before.x, down = after.y - before.y;
    // The start of a swipe that scrolls the page must not tip the mesh.
    isSideways ||= Math.abs(right) > Math.abs(down);
    if (pointers.size > 1 || event.shiftKey || event.buttons > 1) move(right, down);
    else if (isSideways) turn(right, down);
    if (before.spread && after.spread) zoom(after.spread / before.spread, after.x, after.y);
  };
  // Two fingers are the mesh's, whichever way they go.
  canvas.addEventListener("touchmove", (event) => {
    if (event.targetTouches.length > 1 && event.cancelable) event.preventDefault();
  }, { passive: false });
  canvas.oncontextmenu = (event) => event.preventDefault();
  // A pinch on a trackpad also arrives as the wheel with Ctrl. The wheel alone scrolls the page.
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(clamp(ZOOM_A_WHEEL_PIXEL ** -event.deltaY, 1 / ZOOM_STEP, ZOOM_STEP), ...place(event));
  }, { passive: false });
  canvas.onkeydown = (event) => {
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    const factor = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP }[event.key];
    if (event.altKey || event.ctrlKey || event.metaKey || !(way || factor)) return;
    event.preventDefault();
    if (way) (event.shiftKey ? move : turn)(way[0] * KEY_PIXELS, way[1] * KEY_PIXELS);
    else zoom(factor, 0, 0);
  };
}
