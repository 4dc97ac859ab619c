import bench


class Mine(bench.Model):
    targets = ("regression",)

    def fit(self, train, tune, setup):
        self.notes["shift"] = 0.25
        self.files["weights.txt"] = b"0.25"
        self.log("loss", 0.5, 1)

    def predict(self, inputs):
        return inputs.current + 0.25


class Broken(bench.Model):
    def fit(self, train, tune, setup):
        raise ValueError("no luck")
