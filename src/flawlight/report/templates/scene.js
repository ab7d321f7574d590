// The 3D views, and the marks that show where a chosen defect lies. They need no graphics card.
(async () => {
  const scene = JSON.parse(document.getElementById("scene-data").textContent);

  // Undoes `_packed` in scene.py, and gives the rows.
  async function unpacked({ columns, packed }) {
    const deflated = new Blob([Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0))]);
    const stream = deflated.stream().pipeThrough(new DecompressionStream("deflate"));
    const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
    const count = bytes.length / 4, length = count / columns, sums = Array(columns).fill(0);
    return Array.from({ length }, (_, row) => sums.map((_, column) => {
      const at = column * length + row;
      const folded = bytes[at] | bytes[at + count] << 8 | bytes[at + 2 * count] << 16 | bytes[at + 3 * count] << 24;
      return sums[column] += (folded >>> 1) ^ -(folded & 1);
    }));
  }

  // Makes a canvas turn with the pointer and the arrow keys. Gives the function that draws it again.
  function turnable(canvas, paint) {
    const pen = canvas.getContext("2d");
    let turn = 0.6, tilt = 0.45, dragged = null;

    function draw() {
      const [sinTurn, cosTurn, sinTilt, cosTilt] = [Math.sin(turn), Math.cos(turn), Math.sin(tilt), Math.cos(tilt)];
      // Gives how far a place lies to the right, upwards and away from the eye.
      const turned = ([x, y, z]) => {
        const away = x * sinTurn + y * cosTurn;
        return [x * cosTurn - y * sinTurn, z * cosTilt + away * sinTilt, away * cosTilt - z * sinTilt];
      };
      const write = (text, x, y) => { pen.strokeText(text, x, y); pen.fillText(text, x, y); };
      const style = getComputedStyle(canvas);
      pen.reset();
      Object.assign(pen, { textAlign: "center", textBaseline: "middle", lineJoin: "round" });
      const labels = paint(pen, turned);
      Object.assign(pen, { font: "bold 22px system-ui, sans-serif", fillStyle: style.color, strokeStyle: style.color, lineWidth: 2 });
      const [left, bottom] = [70, canvas.height - 70];
      scene.axes.forEach((name, axis) => {
        const [right, up] = turned([0, 1, 2].map((one) => 44 * (one === axis)));
        pen.stroke(new Path2D(`M${left} ${bottom}l${right} ${-up}`));
        pen.fillText(name, left + 1.3 * right, bottom - 1.3 * up);
      });
      for (const [x, y, text, radius] of labels) {
        Object.assign(pen, { strokeStyle: style.color, lineWidth: 2 });
        pen.beginPath();
        if (radius) pen.arc(x, y, radius, 0, 2 * Math.PI);
        pen.stroke();
        Object.assign(pen, { strokeStyle: style.backgroundColor, lineWidth: 4 });
        write(text, x + radius + 6 + 6 * String(text).length, y - 12);
      }
    }

    function move(right, down) {
      turn += right;
      tilt = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, tilt + down));
      draw();
    }

    canvas.addEventListener("pointerdown", (event) => { dragged = event; canvas.setPointerCapture(event.pointerId); });
    canvas.addEventListener("lostpointercapture", () => { dragged = null; });
    canvas.addEventListener("pointermove", (event) => {
      if (dragged) move((event.clientX - dragged.clientX) / 150, (event.clientY - dragged.clientY) / 150);
      dragged &&= event;
    });
    canvas.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: [-0.1, 0], ArrowRight: [0.1, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1] }[event.key];
      if (step) { event.preventDefault(); move(...step); }
    });
    for (const media of ["print", "(prefers-color-scheme: dark)"]) matchMedia(media).addEventListener("change", draw);
    draw();
    return draw;
  }

  // Gives the map from a place to its pixel and depth, at a scale that keeps all the places on the canvas.
  function fitted(canvas, places) {
    const ends = [0, 1, 2].map((axis) => places.reduce(
      ([low, high], place) => [Math.min(low, place[axis]), Math.max(high, place[axis])], [Infinity, -Infinity]));
    const middle = ends.map(([low, high]) => (low + high) / 2);
    const centred = (place) => middle.map((at, axis) => place[axis] - at);
    const radius = places.reduce((most, place) => Math.max(most, Math.hypot(...centred(place))), 1);
    const zoom = 0.48 * canvas.height / radius;
    const project = (turned, place) => {
      const [right, up, away] = turned(centred(place));
      return [canvas.width / 2 + zoom * right, canvas.height / 2 - zoom * up, away / radius];
    };
    return { zoom, project };
  }

  // The part as faint dots, with a symbol for each defect.
  async function showDefects(canvas, finder) {
    const [dots, defects] = await Promise.all([scene.dots, scene.defects].map(unpacked));
    const corners = [-1, 1].map((sign) => scene.sides.map((side) => sign * side / 2));
    const { zoom, project } = fitted(canvas, dots.length && scene.whole ? dots : corners);
    let chosen;
    const draw = turnable(canvas, (pen, turned) => {
      for (const dot of dots) {
        const [x, y, depth] = project(turned, dot);
        pen.fillStyle = depth > 0 ? "#808a9650" : "#808a96b0";
        pen.fillRect(x, y, 2, 2);
      }
      const drawn = defects.slice(0, scene.drawn).map((defect) => [...project(turned, defect), ...defect.slice(3)]);
      for (const [x, y, , diameter, kind] of drawn.sort((a, b) => b[2] - a[2])) {
        pen.font = `${Math.round(Math.max(1.3 * zoom * diameter, defects.length > 500 ? 6 : 16))}px system-ui, sans-serif`;
        pen.fillStyle = `${scene.kinds[kind][0]}dd`;
        pen.fillText(scene.kinds[kind][1], x, y);
      }
      const named = chosen ? [chosen] : defects.filter((defect) => scene.numbered.includes(defect[5]));
      return named.map((defect) => [...project(turned, defect).slice(0, 2), defect[5], chosen ? 18 : 0]);
    });

    function choose(id) {
      chosen = defects.find((defect) => defect[5] === id);
      document.getElementById("unknown").hidden = Boolean(chosen) || !finder.value;
      for (const old of document.querySelectorAll(".cursor")) old.remove();
      document.querySelectorAll("#maps svg svg").forEach((map, view) => {
        if (!chosen) return;
        const [right, up] = [[0, 1], [0, 2], [1, 2]][view].map((axis) => 100 * chosen[axis] / scene.sides[axis]);
        const [x, y] = [`${50 + right}%`, `${50 - up}%`];
        map.insertAdjacentHTML("beforeend", `<g class="cursor"><line x1="${x}" x2="${x}" y2="100%"/>
          <line y1="${y}" y2="${y}" x2="100%"/><circle cx="${x}" cy="${y}" r="9"/></g>`);
      });
      draw();
    }

    finder?.addEventListener("input", () => choose(Number(finder.value)));
    document.addEventListener("click", ({ target }) => {
      if (target.dataset.defect) choose(Number(finder.value = target.dataset.defect));
    });
  }

  // The real surface in the colours of its deviation. Where it is cut open, the material is dark.
  async function showSurface(canvas, cutter, { colours, labels, ...mesh }) {
    const [vertices, faces] = await Promise.all([mesh.vertices, mesh.faces].map(unpacked));
    const normals = vertices.map(() => [0, 0, 0]), { project } = fitted(canvas, vertices);
    for (const face of faces) {
      const [u, v] = [1, 2].map((corner) => [0, 1, 2].map((axis) => vertices[face[corner]][axis] - vertices[face[0]][axis]));
      for (const corner of face) for (const axis of [0, 1, 2]) {
        normals[corner][axis] += u[(axis + 1) % 3] * v[(axis + 2) % 3] - u[(axis + 2) % 3] * v[(axis + 1) % 3];
      }
    }
    const { width, height } = canvas, depths = new Float32Array(width * height);
    // More faces turned away than towards the eye, beyond the cut, mean that the cut runs through material.
    const exits = new Int16Array(width * height);
    const draw = turnable(canvas, (pen, turned) => {
      const image = pen.createImageData(width, height), pixels = image.data, cut = Number(cutter.value);
      const corners = vertices.map((vertex, index) => {
        const [right, up, away] = turned(normals[index]);
        const lit = (-0.3 * right + 0.45 * up - 0.84 * away) / (Math.hypot(right, up, away) || 1);
        return [...project(turned, vertex), vertex[3], 0.5 + 0.55 * Math.max(lit, 0)];
      });
      depths.fill(Infinity);
      exits.fill(0);
      for (const face of faces) {
        const a = corners[face[0]], b = corners[face[1]], c = corners[face[2]];
        const area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
        for (let y = Math.ceil(Math.min(a[1], b[1], c[1])); y <= Math.max(a[1], b[1], c[1]); y++) {
          for (let x = Math.ceil(Math.min(a[0], b[0], c[0])); x <= Math.max(a[0], b[0], c[0]); x++) {
            const s = ((x - a[0]) * (c[1] - a[1]) - (y - a[1]) * (c[0] - a[0])) / area;
            const t = ((b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0])) / area;
            if (!(s >= 0 && t >= 0 && s + t <= 1)) continue;
            const at = y * width + x, depth = a[2] + s * (b[2] - a[2]) + t * (c[2] - a[2]);
            if (depth < cut) continue;
            exits[at] += Math.sign(area);
            if (area > 0 || depth >= depths[at]) continue;
            depths[at] = depth;
            const colour = colours[Math.round(a[3] + s * (b[3] - a[3]) + t * (c[3] - a[3]))];
            const light = a[4] + s * (b[4] - a[4]) + t * (c[4] - a[4]);
            for (let channel = 0; channel < 3; channel++) pixels[4 * at + channel] = light * colour[channel];
            pixels[4 * at + 3] = 255;
          }
        }
      }
      exits.forEach((count, at) => { if (count > 0) pixels.set([85, 90, 98, 255], 4 * at); });
      pen.putImageData(image, 0, 0);
      return labels.map((label) => [...project(turned, label).slice(0, 2), label[3], 5]);
    });
    cutter.addEventListener("input", draw);
  }

  await showDefects(document.getElementById("scene"), document.getElementById("find"));
  if (scene.surface) await showSurface(document.getElementById("surface"), document.getElementById("cut"), scene.surface);
  document.body.classList.add("drawn");
})();
