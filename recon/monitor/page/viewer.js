// Draws the scene that report.py packs into the page. It follows gestures.js in one module.
const VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec4 colour;  // its alpha says whether the cameras saw the vertex
uniform mat3 toEye;
uniform vec2 focal, shift;
uniform float range;
out vec3 facing;
out vec4 paint;
void main() {
  vec3 point = toEye * position;
  float depth = range - point.z;
  gl_Position = vec4(focal * point.xy + shift * depth, depth - 0.1, depth);  // the near plane is at 0.05, the far one at infinity
  facing = toEye * normal;
  paint = colour;
}`;
const FRAGMENT_SHADER = `#version 300 es
precision highp float;
uniform int look;  // colour, shape, missed, or a camera's line
in vec3 facing;
in vec4 paint;
out vec4 pixel;
void main() {
  vec3 normal = normalize(facing), clay = vec3(0.85, 0.82, 0.77);
  float light = 0.2 + 0.25 * abs(normal.z) + 0.6 * max(dot(normal, normalize(vec3(-0.5, 0.6, 0.7))), 0.0);
  vec3 looks[4] = vec3[](
    paint.rgb * (0.65 + 0.45 * light), clay * light, mix(vec3(1.0, 0.2, 0.15), clay, paint.a) * light, vec3(0.18, 0.5, 0.82));
  pixel = vec4(looks[look], 1.0);
}`;
const FOCAL = 3, NEAR_RANGE = 3.25, CAMERA_LOOK = 3, RADIANS_A_PIXEL = 0.008, LEAST_ZOOM = 0.5, MOST_ZOOM = 12;

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [0, 1, 2].map((i) => a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
const unit = (a) => a.map((x) => x / (Math.hypot(...a) || 1));
const turned = (a, b, angle) => a.map((x, i) => x * Math.cos(angle) + b[i] * Math.sin(angle));
const decoded = (text, Type) => new Type(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);

function compile(gl) {
  const program = gl.createProgram();
  for (const [type, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
    const shader = gl.createShader(type);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  gl.useProgram(program);
  return (name) => gl.getUniformLocation(program, name);
}

function upload(gl, attributes, faces) {
  const object = gl.createVertexArray();
  gl.bindVertexArray(object);
  attributes.forEach(([data, size, type], location) => {
    gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
    gl.bufferData(gl.ARRAY_BUFFER, data, gl.STATIC_DRAW);
    gl.enableVertexAttribArray(location);
    gl.vertexAttribPointer(location, size, type, true, 0, 0);
  });
  if (faces) {
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, faces, gl.STATIC_DRAW);
  }
  return object;
}

// Returns the function that draws a view: its angles, its zoom, and its shift in halves of the canvas's shorter side.
function painter(scene, gl, form) {
  const canvas = gl.canvas, uniform = compile(gl);
  const faces = decoded(scene.faces, Uint32Array), lines = decoded(scene.cameras, Float32Array);
  const mesh = upload(gl, [
    [decoded(scene.positions, Int16Array), 3, gl.SHORT],
    [decoded(scene.normals, Int8Array), 3, gl.BYTE],
    [decoded(scene.colours, Uint8Array), 4, gl.UNSIGNED_BYTE],
  ], faces);
  const cameras = upload(gl, [[lines, 3, gl.FLOAT]]);
  const up = unit(scene.up), east = unit(cross(up, scene.front)), south = cross(east, up);
  const farRange = FOCAL * Math.hypot(...scene.front);

  return ({ around, above, zoom, x, y }) => {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const across = Math.min(width, height) / width, down = Math.min(width, height) / height;
    const back = turned(turned(south, east, around), up, above), right = unit(cross(up, back));
    gl.viewport(0, 0, width, height);
    gl.enable(gl.DEPTH_TEST);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix3fv(uniform("toEye"), true, [...right, ...cross(back, right), ...back]);
    gl.uniform2f(uniform("focal"), zoom * FOCAL * across, zoom * FOCAL * down);
    gl.uniform2f(uniform("shift"), x * across, -y * down);
    gl.uniform1f(uniform("range"), form.cameras.checked ? farRange : NEAR_RANGE);
    gl.uniform1i(uniform("look"), Number(form.look.value));
    gl.bindVertexArray(mesh);
    gl.drawElements(gl.TRIANGLES, faces.length, gl.UNSIGNED_INT, 0);
    if (form.cameras.checked) {
      gl.uniform1i(uniform("look"), CAMERA_LOOK);
      gl.bindVertexArray(cameras);
      gl.drawArrays(gl.LINES, 0, lines.length / 3);
    }
  };
}

function show(scene, gl, form) {
  const canvas = gl.canvas, rise = Math.asin(clamp(dot(unit(scene.front), unit(scene.up)), -1, 1));
  const home = { around: 0, above: clamp(rise, 0.2, 0.7), zoom: 1, x: 0, y: 0 }, view = { ...home };
  let paint = painter(scene, gl, form), frame = 0;

  function change(values = {}) {
    Object.assign(view, values);
    // Some of the mesh stays in sight.
    [view.x, view.y] = [view.x, view.y].map((shift) => clamp(shift, -view.zoom, view.zoom));
    frame ||= requestAnimationFrame(() => { frame = 0; paint(view); });
  }

  const halves = (pixels) => 2 * pixels / Math.min(canvas.clientWidth, canvas.clientHeight);
  const turn = (right, down) => change({
    around: view.around - right * RADIANS_A_PIXEL, above: clamp(view.above + down * RADIANS_A_PIXEL, -1.55, 1.55),
  });
  const move = (right, down) => change({ x: view.x + halves(right), y: view.y + halves(down) });
  const zoom = (wanted, x, y) => {
    const factor = clamp(view.zoom * wanted, LEAST_ZOOM, MOST_ZOOM) / view.zoom;
    const about = (shift, fixed) => halves(fixed) + factor * (shift - halves(fixed));
    change({ zoom: view.zoom * factor, x: about(view.x, x), y: about(view.y, y) });
  };
  followGestures(canvas, { turn, move, zoom });
  document.getElementById("closer").onclick = () => zoom(ZOOM_STEP ** 2, 0, 0);
  document.getElementById("farther").onclick = () => zoom(ZOOM_STEP ** -2, 0, 0);
  document.getElementById("reset").onclick = () => change(home);

  // After Back, a browser would refill the form by itself, at a time of its own and without an event.
  if (history.state) [form.look.value, form.cameras.checked] = history.state;
  const remember = () => history.replaceState([form.look.value, form.cameras.checked], "");
  form.onchange = () => { remember(); change(); };
  addEventListener("hashchange", remember);
  addEventListener("pageshow", () => change());
  // A phone takes the graphics from a page that it has put aside.
  canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
  canvas.addEventListener("webglcontextrestored", () => { paint = painter(scene, gl, form); change(); });
  new ResizeObserver(() => change()).observe(canvas);
}

const gl = document.querySelector("#viewer canvas").getContext("webgl2");
if (gl) show(JSON.parse(document.getElementById("scene").textContent), gl, document.querySelector("#viewer form"));
else document.getElementById("hint").textContent = "This browser has WebGL 2 turned off. Open mesh.ply in a mesh viewer.";
