description: Blends the stored forecasts of its members, with weights from the tuning samples. Needs the extra `deep`.
members: [lightgbm, autogluon, scenario]
